//! The encodings of the vector instructions, and the conditions.

use super::vcode::View;
use iced_x86::Code;
use iced_x86::Code::*;

/// An instruction in its shorter encoding, and in the one that has masks, broadcasts and 32 registers. It may lack either.
#[derive(Clone, Copy)]
pub struct Opcode {
    pub short: Code,
    pub evex: Code,
}

impl From<Code> for Opcode {
    fn from(short: Code) -> Opcode {
        Opcode { short, evex: INVALID }
    }
}

impl Opcode {
    /// The same for other vectors than those of 128 bits. Their codes are listed side by side.
    pub fn at(self, view: View) -> Opcode {
        let steps = view as usize - View::Xmm as usize;
        let wider =
            |code| if code == INVALID { code } else { Code::try_from(code as usize + steps).unwrap_or(INVALID) };
        let short = if view == View::Zmm { INVALID } else { wider(self.short) };
        debug_assert!(self.evex == INVALID || wider(self.evex).mnemonic() == self.evex.mnemonic());
        Opcode { short, evex: wider(self.evex) }
    }
}

/// An operation on one real, and on a vector of 128 bits.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    pub scalar: Opcode,
    pub packed: Opcode,
}

macro_rules! opcodes {
    ($($name:ident: $short:ident $evex:ident $(, $packed_short:ident $packed_evex:ident)?;)*) => {
        $(opcodes!(@row $name $short $evex $($packed_short $packed_evex)?);)*
    };
    (@row $name:ident $short:ident $evex:ident) => {
        pub const $name: Opcode = Opcode { short: $short, evex: $evex };
    };
    (@row $name:ident $short:ident $evex:ident $packed_short:ident $packed_evex:ident) => {
        pub const $name: Arithmetic = Arithmetic {
            scalar: Opcode { short: $short, evex: $evex },
            packed: Opcode { short: $packed_short, evex: $packed_evex },
        };
    };
}

opcodes! {
    LOAD: VEX_Vmovsd_xmm_m64 EVEX_Vmovsd_xmm_k1z_m64, VEX_Vmovupd_xmm_xmmm128 EVEX_Vmovupd_xmm_k1z_xmmm128;
    STORE: VEX_Vmovsd_m64_xmm EVEX_Vmovsd_m64_k1_xmm, VEX_Vmovupd_xmmm128_xmm EVEX_Vmovupd_xmmm128_k1z_xmm;
    ADD: VEX_Vaddsd_xmm_xmm_xmmm64 EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vaddpd_xmm_xmm_xmmm128 EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64;
    SUB: VEX_Vsubsd_xmm_xmm_xmmm64 EVEX_Vsubsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vsubpd_xmm_xmm_xmmm128 EVEX_Vsubpd_xmm_k1z_xmm_xmmm128b64;
    MUL: VEX_Vmulsd_xmm_xmm_xmmm64 EVEX_Vmulsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vmulpd_xmm_xmm_xmmm128 EVEX_Vmulpd_xmm_k1z_xmm_xmmm128b64;
    DIV: VEX_Vdivsd_xmm_xmm_xmmm64 EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vdivpd_xmm_xmm_xmmm128 EVEX_Vdivpd_xmm_k1z_xmm_xmmm128b64;
    SQRT: VEX_Vsqrtsd_xmm_xmm_xmmm64 EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vsqrtpd_xmm_xmmm128 EVEX_Vsqrtpd_xmm_k1z_xmmm128b64;
    ROUND: VEX_Vroundsd_xmm_xmm_xmmm64_imm8 EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae,
        VEX_Vroundpd_xmm_xmmm128_imm8 EVEX_Vrndscalepd_xmm_k1z_xmmm128b64_imm8;

    FMADD213: VEX_Vfmadd213sd_xmm_xmm_xmmm64 EVEX_Vfmadd213sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmadd213pd_xmm_xmm_xmmm128 EVEX_Vfmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FMADD231: VEX_Vfmadd231sd_xmm_xmm_xmmm64 EVEX_Vfmadd231sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmadd231pd_xmm_xmm_xmmm128 EVEX_Vfmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB213: VEX_Vfmsub213sd_xmm_xmm_xmmm64 EVEX_Vfmsub213sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmsub213pd_xmm_xmm_xmmm128 EVEX_Vfmsub213pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB231: VEX_Vfmsub231sd_xmm_xmm_xmmm64 EVEX_Vfmsub231sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfmsub231pd_xmm_xmm_xmmm128 EVEX_Vfmsub231pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD213: VEX_Vfnmadd213sd_xmm_xmm_xmmm64 EVEX_Vfnmadd213sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfnmadd213pd_xmm_xmm_xmmm128 EVEX_Vfnmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD231: VEX_Vfnmadd231sd_xmm_xmm_xmmm64 EVEX_Vfnmadd231sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfnmadd231pd_xmm_xmm_xmmm128 EVEX_Vfnmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FNMSUB213: VEX_Vfnmsub213sd_xmm_xmm_xmmm64 EVEX_Vfnmsub213sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfnmsub213pd_xmm_xmm_xmmm128 EVEX_Vfnmsub213pd_xmm_k1z_xmm_xmmm128b64;
    FNMSUB231: VEX_Vfnmsub231sd_xmm_xmm_xmmm64 EVEX_Vfnmsub231sd_xmm_k1z_xmm_xmmm64_er,
        VEX_Vfnmsub231pd_xmm_xmm_xmmm128 EVEX_Vfnmsub231pd_xmm_k1z_xmm_xmmm128b64;

    // These take any width, by `Opcode::at`.
    MOVE: VEX_Vmovapd_xmm_xmmm128 EVEX_Vmovapd_xmm_k1z_xmmm128;
    MIN: VEX_Vminpd_xmm_xmm_xmmm128 EVEX_Vminpd_xmm_k1z_xmm_xmmm128b64;
    MAX: VEX_Vmaxpd_xmm_xmm_xmmm128 EVEX_Vmaxpd_xmm_k1z_xmm_xmmm128b64;
    AND: VEX_Vandpd_xmm_xmm_xmmm128 EVEX_Vandpd_xmm_k1z_xmm_xmmm128b64;
    AND_NOT: VEX_Vandnpd_xmm_xmm_xmmm128 EVEX_Vandnpd_xmm_k1z_xmm_xmmm128b64;
    OR: VEX_Vorpd_xmm_xmm_xmmm128 EVEX_Vorpd_xmm_k1z_xmm_xmmm128b64;
    XOR: VEX_Vxorpd_xmm_xmm_xmmm128 EVEX_Vxorpd_xmm_k1z_xmm_xmmm128b64;
    ADD_BITS: VEX_Vpaddq_xmm_xmm_xmmm128 EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64;
    SUB_BITS: VEX_Vpsubq_xmm_xmm_xmmm128 EVEX_Vpsubq_xmm_k1z_xmm_xmmm128b64;
    SHIFT_LEFT: VEX_Vpsllq_xmm_xmm_imm8 EVEX_Vpsllq_xmm_k1z_xmmm128b64_imm8;
    SHIFT_RIGHT: VEX_Vpsrlq_xmm_xmm_imm8 EVEX_Vpsrlq_xmm_k1z_xmmm128b64_imm8;
    COMPARE: VEX_Vcmppd_xmm_xmm_xmmm128_imm8 INVALID;
    BLEND: VEX_Vblendvpd_xmm_xmm_xmmm128_xmm INVALID;
    COMPARE_TO_MASK: INVALID EVEX_Vcmppd_kr_k1_xmm_xmmm128b64_imm8;
    BLEND_BY_MASK: INVALID EVEX_Vblendmpd_xmm_k1z_xmm_xmmm128b64;
    SIGNS_TO_MASK: INVALID EVEX_Vpmovq2m_kr_xmm;
    FROM_MASK: INVALID EVEX_Vpmovm2q_xmm_kr;
    TERNARY_LOGIC: INVALID EVEX_Vpternlogq_xmm_k1z_xmm_xmmm128b64_imm8;
    LOOKUP: INVALID EVEX_Vpermt2pd_xmm_k1z_xmm_xmmm128b64;
    SCALE: INVALID EVEX_Vscalefpd_xmm_k1z_xmm_xmmm128b64;

    SIGNS_OF_XMM: VEX_Vmovmskpd_r32_xmm INVALID;
    SIGNS_OF_YMM: VEX_Vmovmskpd_r32_ymm INVALID;
    SPLAT_XMM: VEX_Vmovddup_xmm_xmmm64 EVEX_Vmovddup_xmm_k1z_xmmm64;
    SPLAT_YMM: VEX_Vbroadcastsd_ymm_xmm EVEX_Vbroadcastsd_ymm_k1z_xmmm64;
    LOAD_SPLAT_YMM: VEX_Vbroadcastsd_ymm_m64 EVEX_Vbroadcastsd_ymm_k1z_xmmm64;
    SPLAT_ZMM: INVALID EVEX_Vbroadcastsd_zmm_k1z_xmmm64;
    LOW_LANES: VEX_Vunpcklpd_xmm_xmm_xmmm128 EVEX_Vunpcklpd_xmm_k1z_xmm_xmmm128b64;
    HIGH_LANES: VEX_Vunpckhpd_xmm_xmm_xmmm128 EVEX_Vunpckhpd_xmm_k1z_xmm_xmmm128b64;
    LOAD_HIGH_LANE: VEX_Vmovhpd_xmm_xmm_m64 EVEX_Vmovhpd_xmm_xmm_m64;
    INSERT_IN_YMM: VEX_Vinsertf128_ymm_ymm_xmmm128_imm8 EVEX_Vinsertf64x2_ymm_k1z_ymm_xmmm128_imm8;
    INSERT_IN_ZMM: INVALID EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8;
    XMM_OF_YMM: VEX_Vextractf128_xmmm128_ymm_imm8 EVEX_Vextractf64x2_xmmm128_k1z_ymm_imm8;
    XMM_OF_ZMM: INVALID EVEX_Vextractf64x2_xmmm128_k1z_zmm_imm8;
    YMM_OF_ZMM: INVALID EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8;
    COMPARE_TO_FLAGS: VEX_Vucomisd_xmm_xmmm64 EVEX_Vucomisd_xmm_xmmm64_sae;
    FROM_BITS: VEX_Vmovq_xmm_rm64 EVEX_Vmovq_xmm_rm64;
    TO_BITS: VEX_Vmovq_rm64_xmm EVEX_Vmovq_rm64_xmm;
    FROM_INT: VEX_Vcvtsi2sd_xmm_xmm_rm64 EVEX_Vcvtsi2sd_xmm_xmm_rm64_er;
    TO_INT: VEX_Vcvttsd2si_r64_xmmm64 EVEX_Vcvttsd2si_r64_xmmm64_sae;
}

macro_rules! conditions {
    ($($name:ident $opposite:ident: $jump:ident $set:ident $choose:ident;)*) => {
        /// A state of the flags.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Condition {
            $($name),*
        }

        impl Condition {
            pub fn opposite(self) -> Condition {
                match self { $(Condition::$name => Condition::$opposite),* }
            }

            pub fn jump(self) -> Code {
                match self { $(Condition::$name => $jump),* }
            }

            pub fn set(self) -> Code {
                match self { $(Condition::$name => $set),* }
            }

            pub fn choose(self) -> Code {
                match self { $(Condition::$name => $choose),* }
            }
        }
    };
}

conditions! {
    Overflow NoOverflow: Jo_rel32_64 Seto_rm8 Cmovo_r64_rm64;
    NoOverflow Overflow: Jno_rel32_64 Setno_rm8 Cmovno_r64_rm64;
    Below AboveOrEqual: Jb_rel32_64 Setb_rm8 Cmovb_r64_rm64;
    AboveOrEqual Below: Jae_rel32_64 Setae_rm8 Cmovae_r64_rm64;
    Equal NotEqual: Je_rel32_64 Sete_rm8 Cmove_r64_rm64;
    NotEqual Equal: Jne_rel32_64 Setne_rm8 Cmovne_r64_rm64;
    BelowOrEqual Above: Jbe_rel32_64 Setbe_rm8 Cmovbe_r64_rm64;
    Above BelowOrEqual: Ja_rel32_64 Seta_rm8 Cmova_r64_rm64;
    Unordered Ordered: Jp_rel32_64 Setp_rm8 Cmovp_r64_rm64;
    Ordered Unordered: Jnp_rel32_64 Setnp_rm8 Cmovnp_r64_rm64;
    Less GreaterOrEqual: Jl_rel32_64 Setl_rm8 Cmovl_r64_rm64;
    GreaterOrEqual Less: Jge_rel32_64 Setge_rm8 Cmovge_r64_rm64;
    LessOrEqual Greater: Jle_rel32_64 Setle_rm8 Cmovle_r64_rm64;
    Greater LessOrEqual: Jg_rel32_64 Setg_rm8 Cmovg_r64_rm64;
}
