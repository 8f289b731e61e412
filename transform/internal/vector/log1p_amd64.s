#include "textflag.h"

// The rows of constants, in the order of logConstants.
#define ONE 0(CX)
#define TWO 64(CX)
#define LN2 128(CX)
#define ROOT 192(CX)
#define SHIFT 256(CX)
#define FRACTION 320(CX)
#define WHOLE 384(CX)
#define BIAS 448(CX)
#define HEADROOM 512(CX)
#define SERIES(i) (576+64*i)(CX)

#define TERM(ADD, MUL, z, sum, i) ADD SERIES(i), sum, sum; MUL z, sum, sum
#define LAST2(ADD, MUL, z, even, zz, odd) TERM(ADD, MUL, z, even, 0); TERM(ADD, MUL, zz, odd, 1); ADD odd, even, even
#define SUM4(ADD, MUL, z, even, zz, odd) MUL SERIES(2), zz, even; MUL SERIES(3), zz, odd; LAST2(ADD, MUL, z, even, zz, odd)
#define SUM9(ADD, MUL, z, even, zz, odd) \
	MUL SERIES(8), zz, even; MUL SERIES(7), zz, odd; TERM(ADD, MUL, zz, even, 6); TERM(ADD, MUL, zz, odd, 5); \
	TERM(ADD, MUL, zz, even, 4); TERM(ADD, MUL, zz, odd, 3); TERM(ADD, MUL, zz, even, 2); LAST2(ADD, MUL, z, even, zz, odd)

#define LOG1P(STEP, ADD, SUB, MUL, DIV, IADD, ISUB, ISHR, DIGITS, SUM, lost, u, t, k, s, z, seen, odd) \
	MOVQ out+0(FP), DI; MOVQ in+8(FP), SI; MOVQ rows+16(FP), CX; MOVQ signs+24(FP), BX; MOVQ bytes+32(FP), DX; \
	XORQ AX, AX; VXORPS seen, seen, seen; \
loop: \
	VMOVUPS (SI)(AX*1), lost; ADD ONE, lost, u; SUB ONE, u, t; SUB t, lost, lost; DIV u, lost, lost; \
	IADD HEADROOM, u, t; ISUB FRACTION, u, k; VORPS u, t, t; VORPS k, t, t; VORPS t, seen, seen; \
	IADD SHIFT, u, u; ISHR $DIGITS, u, k; VORPS WHOLE, k, k; SUB BIAS, k, k; \
	VANDPS FRACTION, u, u; IADD ROOT, u, u; SUB ONE, u, u; ADD TWO, u, t; DIV t, u, s; \
	MUL s, s, z; MUL z, z, u; SUM(ADD, MUL, z, t, u, odd); \
	MUL s, t, t; ADD lost, t, t; ADD s, s, s; ADD s, t, t; MUL LN2, k, k; ADD k, t, t; \
	VMOVUPS t, (DI)(AX*1); ADDQ $STEP, AX; CMPQ AX, DX; JLT loop; \
	VMOVUPS seen, (BX); VZEROUPPER; RET

TEXT ·log1pSinglesAVX2(SB), NOSPLIT, $0-40
	LOG1P(32, VADDPS, VSUBPS, VMULPS, VDIVPS, VPADDD, VPSUBD, VPSRLD, 23, SUM4, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7)

TEXT ·log1pSinglesAVX512(SB), NOSPLIT, $0-40
	LOG1P(64, VADDPS, VSUBPS, VMULPS, VDIVPS, VPADDD, VPSUBD, VPSRLD, 23, SUM4, Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7)

TEXT ·log1pDoublesAVX2(SB), NOSPLIT, $0-40
	LOG1P(32, VADDPD, VSUBPD, VMULPD, VDIVPD, VPADDQ, VPSUBQ, VPSRLQ, 52, SUM9, Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7)

TEXT ·log1pDoublesAVX512(SB), NOSPLIT, $0-40
	LOG1P(64, VADDPD, VSUBPD, VMULPD, VDIVPD, VPADDQ, VPSUBQ, VPSRLQ, 52, SUM9, Z0, Z1, Z2, Z3, Z4, Z5, Z6, Z7)
