"""Ray's driver in a child process, for a server that must outlive Ray.

A driver whose GCS or raylet is gone exits or blocks in native code. Only a new process can start Ray again.
"""
