"""The runtimes that keep a state vector in a library of their own: qirrunner and NVQIR."""
