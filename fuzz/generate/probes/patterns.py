"""Shapes that peephole optimisers look for, and that chance alone would seldom build.

They are listed by the kind of their result. `a|b` is either of two, and a group such as `shift`
is any of its members. A name makes the same choice throughout a pattern, unless it has a prime.
x, y, z and w are variables, C and D are constants, K is a shift amount, and W is the width.
Flags, widths and lanes are chosen as for any other operation.
"""

_INTEGERS = """
(binary (binary x C) D)                           (binary (binary x y) z)
(binary (binary' x C) D)                          (binary (binary' x y) y)
(binary (binary' x y) x)                          (binary x (binary' x y))
(binary (binary' x C) C)                          (binary C (binary' x D))
(binary (binary' C x) D)                          (binary (binary' x z) (binary' y z))
(binary (binary' x y) (binary' x z))              (binary (binary' x y) (binary'' x y))
(binary (binary' x C) (binary' y D))              (binary (binary' x C) (binary' x D))
(binary x 0|1|-1|2|min|max|2^K|2^K-1|-2^K|x)      (binary 0|1|-1|min|2^K x)
(binary (not|neg x) (not|neg y))                  (binary (not|neg x) y|x|C)
(not|neg (binary x y|C))                          (not|neg (not|neg' x))
(not|neg (binary (not x) y))                      (add|sub (add|sub' x y) x|y)
(sub x (add|sub x y))                             (add (not x) 1|C)

(divide|remainder (mul|shl x y|C|K) y|C|D|2^K)    (divide|remainder x (shl 1|2^K y))
(divide|remainder (divide|remainder' x C) D)      (mul (divide x y|C) y|C)
(sub x (mul (divide x y|C) y|C))                  (add (mul (divide x C) C) (remainder x C))
(divide|remainder x (select y 2^K|0|1 D))         (divide|remainder (neg x) y|C|x)
(divide (sub x (remainder x y)) y)                (remainder (add|mul x y) y)
(mul x (add|sub y 1))

(shift (shift' x K) K)                            (shift (shift' x y) y)
(shift (shift' x K) D)                            (shift (binary x y|C) K|1)
(and (shift x K) C|1|2^K-1|-2^K)                  (shift (and x 2^K-1|-2^K|C) K)
(shift x (and|urem y W-1|W))                      (shift C (add|sub x D))
(right (neg|not x) W-1)                           (or|add|xor (shl x K) (lshr x|y W-K))
(or (shl x y) (lshr x|z (sub W y)))
(or (shl x (and y W-1)) (lshr x (and (neg y) W-1)))
(right (sub x y) W-1)                             (and x (add (shl 1 y) -1))
(and x (not (shl -1 y)))                          (and (lshr x y) 1)
(logic x (add x -1))                              (logic x (neg x))
(add (and x y) (or|xor x y))                      (logic (and x z) (and y (not z)))
(xor (and (xor x y) z) y)                         (logic (and x C) (and x|y ~C))
(logic (logic' x (not y)) (logic' (not x) y))     (sub (or x y) (and|xor x y))
(xor (add x (ashr x W-1)) (ashr x W-1))           (sub (xor x (ashr x W-1)) (ashr x W-1))
(add (and x y) (right (xor x y) 1))               (logic (add x C) min|max)

(select (icmp x y) x y)                           (select (icmp x C) x C|C+1)
(select (icmp x y) z|C w|D)                       (select (signed x 0|-1|1) (neg x) x)
(select (icmp x y) (sub x y) 0)                   (select (equal x 0|C|y) 0|C|y (binary x z|y|D))
(select (equal x 0) W|D (ctlz|cttz x))            (select (equal (and x 2^K) 0) y (logic y 2^K|D))
(select (unsigned (add x y) x) -1 (add x y))      (select (signed x 0|-1) -1|1|0|C 0|1|-1|D)
(select x 1|-1|0|C 0|1|C+1)                       (select x (binary y z) (binary y w))
(select x (binary y z|C) y)                       (select x (select x|y z w) w|z|C)
(select (not x) y z)                              (binary (select x C D) y|D)
(select (and|or x y) z w)                         (binary (select x y z) (select x w C))
(select (icmp x y) (sub x y) (sub y x))           (select (equal x y) 0 (select (icmp x y) -1 1))
(select (equal y 0) x (or (shl x y) (lshr z (sub W y))))
(select (fcmp x y) z C)
(select (overflowed (uadd|usub|sadd x y)) -1|0|max (wrapped (uadd|usub|sadd x y)))
(freeze (binary x y|C))                           (binary (freeze x) (freeze x))
(select (freeze x) y z)                           (select x y|undef undef|poison|z)
(binary x undef|poison)                           (freeze undef|poison)
(sub|xor (freeze x) (freeze x))

(extend (trunc x))                                (extend (icmp x y|0|C))
(extend (binary (trunc x) C))                     (trunc (binary (extend x) (extend y)))
(trunc (right (mul|add (extend x) (extend y)) K))
(binary (extend x) (extend y))                    (binary (extend x) C)
(arithmetic x (extend (icmp y z)))
(trunc (extreme (extreme' (add|sub (extend x) (extend y)) C) D))
(trunc (extend x))                                (fpto (tofp x))
(fpto (real (tofp x) (tofp y)))                   (fpto (floor|ftrunc|fabs x))
(logic (bitcast x) min|max)                       (sub (ptrtoint (gep x y)) (ptrtoint x))

(extreme (extreme' x C) D)                        (extreme (extreme' x y) x)
(extreme (not x) (not y))                         (extreme (add x C) D|x)
(extreme x (neg x))                               (sub (extreme x y) y|x)
(abs (neg|abs|sext x))                            (abs (sub|mul x y))
(extreme x 0|-1|1|min|max)
(uadd.sat|usub.sat|sadd.sat|ssub.sat (uadd.sat|usub.sat|sadd.sat|ssub.sat x C) D)
(ctpop|ctlz|cttz (shift|logic x C|y))             (ctpop|ctlz|cttz (zext|not|neg|bitreverse x))
(lshr|sub|and|xor (ctpop|ctlz|cttz x) K|1|W-1)
(bswap|bitreverse (binary (bswap|bitreverse x) y|K))
(fshl|fshr x x|y|0 K|z|0|W)
(wrapped (sadd|uadd|ssub|usub|smul|umul x C|x|0|1|2))
(extractelement (insertelement x y D) 0|1)        (extractelement (binary|shufflevector x y|C) 0|1)
(shufflevector (shufflevector|insertelement x y D) z|D)
(binary (shufflevector x y) (shufflevector z w))  (shufflevector (binary x C) (binary' x D))
"""
_CASTS = """
(extend (binary x y|C))                           (extend (extend' x))
(extend (select x y C))                           (binary (extend x) (extend y))
(binary (extend x) C|K)                           (extend (trunc x))
"""
_TRUNCATIONS = """
(trunc (binary x y|C|K))                          (trunc (shift (extend x) K))
(trunc (trunc|extend x))                          (trunc (select x y C))
(trunc (ctlz|cttz|abs (extend x)))
"""
_TESTS = """
(icmp x 0|1|-1|min|max|x)                         (icmp 0|-1|min|max|C x)
(icmp (binary x C) D)                             (icmp (binary x y) 0|-1|1)
(icmp (binary x y|C) x)                           (icmp x (binary x y|C))
(icmp (add|sub x y|C|1) x|y)                      (signed (add|sub|mul x y) 0|-1|1)
(icmp (add|sub x C) y|D)                          (icmp (binary x z|C) (binary y z|C))
(equal (binary x z|C) (binary y z|C))             (icmp (binary x C) (binary x|y D))
(equal (binary x y|C) 0|C|D)                      (icmp (binary C x) D)
(icmp (not|neg x) (not|neg y))                    (icmp (not|neg x) C|x)
(icmp (shift x K) C|0|x)                          (icmp (extend x) (extend y))
(icmp (extend x) (extend' y))                     (icmp (extend|trunc x) C)
(icmp (trunc x) (trunc y))                        (equal (extend (trunc x)) x)
(equal (right (shl x K) K) x)                     (equal (and x 2^K|min|2^K-1|-2^K) 0|2^K|x)
(equal (and x (shl 1 y)) 0)                       (equal (and x (add x -1)) 0)
(equal (remainder x C|2^K) 0|1)                   (icmp (divide x C) D)
(unsigned (add x 2^K|C) D)                        (unsigned (udiv -1 x) y)
(equal (divide (mul x y) x) y)                    (icmp (abs|ctpop|ctlz|cttz|bswap x) 0|1|-1|2|W|C)
(icmp (abs x) 0|-1|x)                             (icmp (extreme x y|C) x|D)
(icmp (uadd.sat|usub.sat|sadd.sat|ssub.sat x y|C) 0|x|D)
(icmp (select x y|C D) C|z)                       (icmp (scmp|ucmp x y) 0|1|-1)
(icmp (bitcast x) 0|-1|C)                         (logic (icmp x y) (icmp' x y))
(logic (icmp x C) (icmp' x D))                    (logic (equal x C) (equal x D))
(logic (icmp x 0|-1) (icmp y 0|-1))               (logic (signed x 0|-1) (icmp x y))
(logic (equal (and x C) 0|C) (equal (and x D) 0))
(not (icmp|fcmp x y|C))                           (select (icmp x C) (icmp' x|y D) 0)
(select (icmp x C) 1 (icmp' x|y D))               (select x y|0|1 z|0|1)
(select (not x) y|0|1 x|z)                        (logic (select x y 0) x|z)
(select (equal x 0) 1|0 (overflowed (umul|smul x y)))
(not (logic x (not y)))
(overflowed (sadd|uadd|ssub|usub|smul|umul x C|x|0|1|2))
(trunc (lshr|and x K|1))                          (fcmp x x|0|-0|inf|-inf|nan)
(fcmp (fneg|fabs|sqrt x) 0|D|x|inf)               (fcmp (fneg x) (fneg y))
(fcmp (real x y|D) 0|x)                           (fcmp (tofp|fpext x) D)
(fcmp (tofp|fpext x) (tofp|fpext y))              (logic (fcmp x y) (fcmp' x y))
(logic (ford|funo x 0) (ford|funo y 0))           (fcmp (floor|ceil|minnum|maxnum x D) x|D)
(logic (is.fpclass x) (fcmp x 0|inf))             (is.fpclass (fneg|fabs x))
(same (gep x y) x)                                (same (gep x y) (gep x z))
(same (gep x y) 0)
"""
_FLOATS = """
(real x 0|-0|1|-1|2|inf|nan|x)                    (real 0|-0|1|-1 x)
(real (real x D) C)                               (real (real' x y) y|x|z)
(real (real' x z) (real' y z))                    (real (fneg|fabs x) (fneg|fabs y))
(real (fneg x) y|x|D)                             (real x (fneg y))
(fneg|fabs (real x y|D))                          (fneg|fabs (fneg|fabs' x))
(fadd|fsub (fmul x y) z)                          (fmul (sqrt x) (sqrt x|y))
(sqrt (fmul x x))                                 (fmul x (fdiv 1 y))
(fdiv x (fabs|sqrt x))                            (select (fcmp x y) x y)
(select (fcmp x 0|-0|D) x 0|-0|D)                 (select (fcmp x 0|-0) (fneg x) x)
(select x (real y z) y)                           (fneg (select x y z|D))
(real (select x 0|1 D) y)                         (fpext (fptrunc x))
(fptrunc (real (fpext x) (fpext y)))              (fptrunc (fptrunc|fpext x))
(tofp (fpto|extend x))                            (real (tofp x) (tofp y))
(copysign x|D (fneg|fabs y))                      (copysign x D)
(fma|fmuladd x 0|1|-1|y z|0|-0)                   (minnum|maxnum|minimum|maximum x x|D|inf|nan)
(floor|ceil|ftrunc|round (tofp|fneg|floor x))
(minnum|maxnum|minimum|maximum (minnum|maxnum|minimum|maximum' x y|C) x|D)
(bitcast (logic (bitcast x) min|max))             (pow x 0.5|-0.5|0|1|2|-1)
"""
_POINTERS = """
(gep (gep x y|C) z|D)                             (gep x (add|sub|shl|neg|extend y C))
(select (same x y) x y)                           (select x (gep y z) y)
(gep (select x y z) C)
"""
PATTERNS = {
    "int": _INTEGERS,
    "wide": _CASTS,
    "narrow": _TRUNCATIONS,
    "bool": _TESTS,
    "float": _FLOATS,
    "pointer": _POINTERS,
}

# The laws of school algebra, which every optimiser's author tries first. They are drawn more often.
_INTEGER_LAWS = """
(add|sub (add|sub' x C) D)                        (add (add x y|C) z|D)
(mul (mul x y|C) z|D)                             (sub (add x y) x|y)
(sub x (sub y z))                                 (sub (sub x y) z|x)
(mul (add|sub x y|C) z|D)                         (add|sub (mul x y) (mul x z))
(divide (mul x C) C)                              (divide (mul x y) y)
(mul (divide x C|y) C|y)                          (divide (divide x C) D)
(remainder (mul x C|y) C|y)                       (divide (add x y) 2|C)
(divide|remainder x 2^K|2|-1|C|x)                 (mul x 2^K|2|-1|C|x)
(neg (sub|sdiv|mul|neg' x y|C))                   (add|sub x (neg y))
(right (shl x K) K)                               (shl (right x K) K)
(shift (shift x K) D)                             (right (add x y) 1)
(shift x (and y W-1))                             (and (shift x K) C)
(logic (logic x C) D)                             (logic (logic' x y|C) x|z|D)
(not (logic|add x y))                             (logic (not x) (not y))
(arithmetic|logic x x|0|1|-1)                     (extend (trunc x))
(trunc (extend x))                                (fpto (tofp x))
(select (icmp x y) x y)                           (select (signed x 0) (neg x) x)
(select x y|0|1|-1 0|1|y|z)                       (select (equal x y|C) x|z y|C)
"""
_TEST_LAWS = """
(signed|unsigned (add x 1|C) x)                   (signed|unsigned (add|sub x y) x)
(signed (sub x y) 0)                              (icmp (add|sub x C) D)
(icmp (add x z) (add y z))                        (icmp (mul x C|z) (mul y C|z))
(equal (mul|shl x C|K) 0|D)                       (icmp (neg x) (neg y))
(icmp (neg|abs x) 0|C)                            (equal (remainder x 2) 1)
(icmp (extend x) (extend y))                      (icmp (extend|trunc x) C)
(icmp x 0|-1|min|max|x)                           (not (icmp|fcmp x y))
(and|or (icmp x C) (icmp' x D))                   (select x y|1 z|0)
(fcmp x x)                                        (fcmp (fsub x y) 0)
"""
_FLOAT_LAWS = """
(real x 0|-0|1|x)                                 (fsub 0|-0 x)
(fdiv x D)                                        (fadd (fadd x y|C) z|D)
(fmul (fmul x y|C) z|D)                           (fsub (fadd x y) x|y)
(fdiv (fmul x y) y)                               (fadd (fmul x y) z)
(fneg (fsub x y))                                 (select (fcmp x y) x y)
(sqrt (fmul x x))                                 (fmul (sqrt x) (sqrt x))
(fpext (fptrunc x))                               (tofp (fpto x))
"""
LAWS = {
    "int": _INTEGER_LAWS,
    "wide": "(extend (arithmetic x y|C)) (extend (extend' x)) (binary (extend x) (extend y))",
    "narrow": "(trunc (right|divide x K|y))",
    "bool": _TEST_LAWS,
    "float": _FLOAT_LAWS,
}
