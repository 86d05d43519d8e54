kernel __attribute__((reqd_work_group_size(64, 1, 1))) void fixed(global int *out, char by, long4 more) {
  int at = __builtin_amdgcn_workitem_id_x();
  out[at] = __builtin_amdgcn_readfirstlane(at) + more.w;
  __builtin_amdgcn_s_barrier();
  out[at] += out[at ^ by];
}

kernel void sized(global int *out) { *out = __builtin_amdgcn_workgroup_size_x(); }
