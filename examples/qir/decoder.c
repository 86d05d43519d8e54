/* A look-up decoder for the three-qubit repetition code. Put your own in its place. */
#include <stdint.h>

/* Bit 0 is the parity of qubits 0 and 1, and bit 1 that of qubits 1 and 2. */
int64_t decode_syndrome(int64_t syndrome) {
  static const int64_t suspects[4] = {-1, 0, 2, 1};
  return suspects[syndrome & 3];
}
