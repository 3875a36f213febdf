"""The Ray side: actors, and starting or joining a cluster."""

from actors.environment import collect_less, settle_in

# A Ray process imports this package to find the code it was sent, and only then unpickles that code's arguments.
settle_in()
collect_less()
