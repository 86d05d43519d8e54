"""The native code between a QIR program and a runtime, made for what the program uses."""
