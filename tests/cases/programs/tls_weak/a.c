extern _Thread_local int present __attribute__((weak));
int main(void) { return present += 2; }
