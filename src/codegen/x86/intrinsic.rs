//! Vector operations that Cranelift's IR lacks. Each is written as a call to a name that no function has.

use cranelift_codegen::ir::{ExternalName, FuncRef, Function, UserExternalName};

const NAMESPACE: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    /// `(low, high) -> vector` of twice their width.
    Concat,
    /// `(vector, constant k) -> ` its `k`-th part of the result's width.
    Part,
    /// `(indices, low entries, high entries) -> vector`: those that the low four bits of each lane select. AVX-512 only.
    Lookup,
    /// `(x, y) -> x * 2^floor(y)`. AVX-512 only.
    Scale,
}

impl Intrinsic {
    const ALL: [Intrinsic; 4] = [Intrinsic::Concat, Intrinsic::Part, Intrinsic::Lookup, Intrinsic::Scale];

    pub fn name(self) -> UserExternalName {
        UserExternalName::new(NAMESPACE, self as u32)
    }

    pub fn of(func: &Function, callee: FuncRef) -> Option<Intrinsic> {
        let ExternalName::User(name) = func.dfg.ext_funcs[callee].name else { return None };
        let name = &func.params.user_named_funcs()[name];
        (name.namespace == NAMESPACE).then(|| Intrinsic::ALL[name.index as usize])
    }
}
