# A running Ray cluster that this machine is a node of. Without an address, Ray finds the local one.
name: existing
address: null  # HOST:PORT of the head
