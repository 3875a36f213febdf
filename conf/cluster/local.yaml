# An embedded Ray on this machine, bound to loopback.
name: local
