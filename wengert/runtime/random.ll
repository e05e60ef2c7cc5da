; The bit generators behind NumPy's samplers, and the few samplers that NumPy does not export.
;
; A sampler takes a `bitgen_t`: the address of a state, and then functions that give 64 bits, 32 bits and a double from
; it. A state is laid out by `library/numpy/random/states.py`, in fields of 16 bytes. All start with the normal deviate
; that a `RandomState` keeps for its next call.

%Pcg = type { i128, i128, i128, i128, i128, i128 }  ; gauss, has_gauss, has_uint32, inc, state, uinteger
%Twister = type { i128, i128, [624 x i32], i64 }    ; gauss, has_gauss, key, pos

declare i64 @llvm.fshr.i64(i64, i64, i64)
declare i64 @llvm.ctlz.i64(i64, i1)
declare double @llvm.sqrt.f64(double)
declare double @log(double)
declare double @exp(double)
declare double @pow(double, double)
declare double @random_standard_uniform(ptr)
declare i64 @random_bounded_uint64(ptr, i64, i64, i64, i1 zeroext)
declare i64 @random_binomial(ptr, double, i64, ptr)

; Permuted congruential generators.

define i64 @wg_random_PCG64_64(ptr %pcg) {
  %at.inc = getelementptr %Pcg, ptr %pcg, i64 0, i32 3
  %at.state = getelementptr %Pcg, ptr %pcg, i64 0, i32 4
  %inc = load i128, ptr %at.inc, align 8
  %old = load i128, ptr %at.state, align 8
  %product = mul i128 %old, u0x2360ED051FC65DA44385DF649FCCF645
  %new = add i128 %product, %inc
  store i128 %new, ptr %at.state, align 8
  %top = lshr i128 %new, 64
  %high = trunc i128 %top to i64
  %low = trunc i128 %new to i64
  %folded = xor i64 %high, %low
  %turn = lshr i64 %high, 58
  %bits = call i64 @llvm.fshr.i64(i64 %folded, i64 %folded, i64 %turn)
  ret i64 %bits
}

; The low half of 64 bits, and on the next call their high half.
define i32 @wg_random_PCG64_32(ptr %pcg) {
  %at.has = getelementptr %Pcg, ptr %pcg, i64 0, i32 2
  %at.kept = getelementptr %Pcg, ptr %pcg, i64 0, i32 5
  %has = load i64, ptr %at.has
  %is.empty = icmp eq i64 %has, 0
  %has.next = zext i1 %is.empty to i64
  store i64 %has.next, ptr %at.has
  br i1 %is.empty, label %draw, label %reuse
reuse:
  %kept = load i32, ptr %at.kept
  ret i32 %kept
draw:
  %bits = call i64 @wg_random_PCG64_64(ptr %pcg)
  %high = lshr i64 %bits, 32
  store i64 %high, ptr %at.kept
  %low = trunc i64 %bits to i32
  ret i32 %low
}

define double @wg_random_PCG64_double(ptr %pcg) {
  %bits = call i64 @wg_random_PCG64_64(ptr %pcg)
  %digits = lshr i64 %bits, 11
  %whole = sitofp i64 %digits to double
  %fraction = fmul double %whole, 0x3CA0000000000000  ; 2**-53
  ret double %fraction
}

; The Mersenne Twister.

define internal void @twist(ptr %key) {
entry:
  br label %word
word:
  %i = phi i32 [0, %entry], [%i.next, %word]
  %i.next = add i32 %i, 1
  %i.far = add i32 %i, 397
  %j = urem i32 %i.next, 624
  %k = urem i32 %i.far, 624
  %at.own = getelementptr i32, ptr %key, i32 %i
  %at.next = getelementptr i32, ptr %key, i32 %j
  %at.far = getelementptr i32, ptr %key, i32 %k
  %own = load i32, ptr %at.own
  %next = load i32, ptr %at.next
  %far = load i32, ptr %at.far
  %upper = and i32 %own, u0x80000000
  %lower = and i32 %next, u0x7FFFFFFF
  %joined = or i32 %upper, %lower
  %half = lshr i32 %joined, 1
  %odd = and i32 %next, 1
  %matrix = mul i32 %odd, u0x9908B0DF
  %shifted = xor i32 %half, %matrix
  %new = xor i32 %far, %shifted
  store i32 %new, ptr %at.own
  %more = icmp ult i32 %i.next, 624
  br i1 %more, label %word, label %done
done:
  ret void
}

define i32 @wg_random_MT19937_32(ptr %twister) {
entry:
  %key = getelementptr %Twister, ptr %twister, i64 0, i32 2
  %at.pos = getelementptr %Twister, ptr %twister, i64 0, i32 3
  %old = load i64, ptr %at.pos
  %is.spent = icmp uge i64 %old, 624
  br i1 %is.spent, label %refill, label %temper
refill:
  call void @twist(ptr %key)
  br label %temper
temper:
  %pos = phi i64 [%old, %entry], [0, %refill]
  %pos.next = add i64 %pos, 1
  store i64 %pos.next, ptr %at.pos
  %at = getelementptr i32, ptr %key, i64 %pos
  %a = load i32, ptr %at
  %a.moved = lshr i32 %a, 11
  %b = xor i32 %a, %a.moved
  %b.moved = shl i32 %b, 7
  %b.masked = and i32 %b.moved, u0x9D2C5680
  %c = xor i32 %b, %b.masked
  %c.moved = shl i32 %c, 15
  %c.masked = and i32 %c.moved, u0xEFC60000
  %d = xor i32 %c, %c.masked
  %d.moved = lshr i32 %d, 18
  %bits = xor i32 %d, %d.moved
  ret i32 %bits
}

define i64 @wg_random_MT19937_64(ptr %twister) {
  %first = call i32 @wg_random_MT19937_32(ptr %twister)
  %second = call i32 @wg_random_MT19937_32(ptr %twister)
  %high = zext i32 %first to i64
  %low = zext i32 %second to i64
  %top = shl i64 %high, 32
  %bits = or i64 %top, %low
  ret i64 %bits
}

; The top 27 bits of one word, and the top 26 of the next.
define double @wg_random_MT19937_double(ptr %twister) {
  %bits = call i64 @wg_random_MT19937_64(ptr %twister)
  %first = lshr i64 %bits, 37
  %high = shl i64 %first, 26
  %second = lshr i64 %bits, 6
  %low = and i64 %second, u0x3FFFFFF
  %digits = or i64 %high, %low
  %whole = sitofp i64 %digits to double
  %fraction = fmul double %whole, 0x3CA0000000000000
  ret double %fraction
}

; Samplers.

; From `low` up to and including `high`, by Lemire's method.
define i64 @wg_random_integers(ptr %bitgen, i64 %low, i64 %high) {
  %span = sub i64 %high, %low
  %drawn = call i64 @random_bounded_uint64(ptr %bitgen, i64 %low, i64 %span, i64 0, i1 zeroext false)
  ret i64 %drawn
}

; From `low` up to but excluding `high`, by rejecting masked bits.
define i64 @wg_random_randint(ptr %bitgen, i64 %low, i64 %high) {
  %count = sub i64 %high, %low
  %span = sub i64 %count, 1
  %some = or i64 %span, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %some, i1 false)
  %mask = lshr i64 -1, %zeros
  %drawn = call i64 @random_bounded_uint64(ptr %bitgen, i64 %low, i64 %span, i64 %mask, i1 zeroext true)
  ret i64 %drawn
}

; A `binomial_t` only caches what follows from the parameters, and is empty if its first field is 0.
define i64 @wg_random_binomial(ptr %bitgen, i64 %n, double %p) {
  %cache = alloca [32 x i64]
  store i64 0, ptr %cache
  %drawn = call i64 @random_binomial(ptr %bitgen, double %p, i64 %n, ptr %cache)
  ret i64 %drawn
}

; The normal deviates of a `RandomState`, which Marsaglia's polar method makes in pairs.
define double @wg_random_gauss(ptr %bitgen) {
entry:
  %at.kept = load ptr, ptr %bitgen
  %at.has = getelementptr i128, ptr %at.kept, i64 1
  %has = load i64, ptr %at.has
  %is.empty = icmp eq i64 %has, 0
  %has.next = zext i1 %is.empty to i64
  store i64 %has.next, ptr %at.has
  br i1 %is.empty, label %point, label %reuse
reuse:
  %kept = load double, ptr %at.kept
  store double 0.0, ptr %at.kept
  ret double %kept
point:
  %u = call double @random_standard_uniform(ptr %bitgen)
  %v = call double @random_standard_uniform(ptr %bitgen)
  %u.twice = fmul double %u, 2.0
  %v.twice = fmul double %v, 2.0
  %x = fsub double %u.twice, 1.0
  %y = fsub double %v.twice, 1.0
  %xx = fmul double %x, %x
  %yy = fmul double %y, %y
  %rr = fadd double %xx, %yy
  %is.outside = fcmp oge double %rr, 1.0
  %is.centre = fcmp oeq double %rr, 0.0
  %is.rejected = or i1 %is.outside, %is.centre
  br i1 %is.rejected, label %point, label %pair
pair:
  %log = call double @log(double %rr)
  %scaled = fmul double %log, -2.0
  %ratio = fdiv double %scaled, %rr
  %factor = call double @llvm.sqrt.f64(double %ratio)
  %later = fmul double %factor, %x
  store double %later, ptr %at.kept
  %drawn = fmul double %factor, %y
  ret double %drawn
}

define double @wg_random_legacy_lognormal(ptr %bitgen, double %mean, double %sigma) {
  %z = call double @wg_random_gauss(ptr %bitgen)
  %spread = fmul double %sigma, %z
  %log = fadd double %mean, %spread
  %drawn = call double @exp(double %log)
  ret double %drawn
}

define double @wg_random_legacy_exponential(ptr %bitgen) {
  %u = call double @random_standard_uniform(ptr %bitgen)
  %rest = fsub double 1.0, %u
  %log = call double @log(double %rest)
  %drawn = fneg double %log
  ret double %drawn
}

; Below a shape of 1, by rejection from a power and an exponential tail. Above it, by Marsaglia and Tsang's method.
define double @wg_random_legacy_gamma(ptr %bitgen, double %shape) {
entry:
  %is.zero = fcmp oeq double %shape, 0.0
  %is.one = fcmp oeq double %shape, 1.0
  %is.small = fcmp olt double %shape, 1.0
  %rest = fsub double 1.0, %shape
  %exponent = fdiv double 1.0, %shape
  %b = fsub double %shape, 0x3FD5555555555555  ; 1 / 3
  %b.nine = fmul double %b, 9.0
  %root = call double @llvm.sqrt.f64(double %b.nine)
  %c = fdiv double 1.0, %root
  br i1 %is.small, label %below, label %above
below:
  br i1 %is.zero, label %zero, label %small
zero:
  ret double 0.0
small:
  %u = call double @random_standard_uniform(ptr %bitgen)
  %e = call double @wg_random_legacy_exponential(ptr %bitgen)
  %is.head = fcmp ole double %u, %rest
  br i1 %is.head, label %propose, label %tail
tail:
  %u.rest = fsub double 1.0, %u
  %share = fdiv double %u.rest, %shape
  %share.log = call double @log(double %share)
  %y = fneg double %share.log
  %y.scaled = fmul double %shape, %y
  %base.tail = fadd double %rest, %y.scaled
  %bound.tail = fadd double %e, %y
  br label %propose
propose:
  %base = phi double [%u, %small], [%base.tail, %tail]
  %bound = phi double [%e, %small], [%bound.tail, %tail]
  %proposed = call double @pow(double %base, double %exponent)
  %is.within = fcmp ole double %proposed, %bound
  br i1 %is.within, label %accept.small, label %small
accept.small:
  ret double %proposed
above:
  br i1 %is.one, label %exponential, label %normal
exponential:
  %plain = call double @wg_random_legacy_exponential(ptr %bitgen)
  ret double %plain
normal:
  %x = call double @wg_random_gauss(ptr %bitgen)
  %cx = fmul double %c, %x
  %side = fadd double 1.0, %cx
  %is.negative = fcmp ole double %side, 0.0
  br i1 %is.negative, label %normal, label %squeeze
squeeze:
  %face = fmul double %side, %side
  %v = fmul double %face, %side
  %w = call double @random_standard_uniform(ptr %bitgen)
  %xx = fmul double %x, %x
  %xx.scaled = fmul double 0.0331, %xx
  %quartic = fmul double %xx.scaled, %xx
  %floor = fsub double 1.0, %quartic
  %is.sure = fcmp olt double %w, %floor
  br i1 %is.sure, label %accept, label %test
test:
  %w.log = call double @log(double %w)
  %v.log = call double @log(double %v)
  %v.rest = fsub double 1.0, %v
  %gap = fadd double %v.rest, %v.log
  %gap.scaled = fmul double %b, %gap
  %xx.half = fmul double 0.5, %xx
  %limit = fadd double %xx.half, %gap.scaled
  %is.under = fcmp olt double %w.log, %limit
  br i1 %is.under, label %accept, label %normal
accept:
  %drawn = fmul double %b, %v
  ret double %drawn
}
