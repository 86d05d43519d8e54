"""The words that QIR's checks share."""

PREFIX = "__quantum__"
QUBIT, RESULT = "qubit", "result"
