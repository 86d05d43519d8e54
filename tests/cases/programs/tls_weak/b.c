_Thread_local int present = 40;
