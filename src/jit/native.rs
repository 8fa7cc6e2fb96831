//! The gradient as a C function pointer.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cranelift_codegen::ir::{AbiParam, InstBuilder, types};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::Module;

use super::compiled::Compiled;
use super::context::State;
use super::host::input;
use super::runner::Runner;
use super::{Context, Grad};
use crate::error::{Diagnostic, Error, ErrorKind};

/// A compiled gradient as a C function, with the type of NLopt's objectives.
///
/// It returns the value at the `n` reals of `x`, and writes as many to `grad` unless that is null. If the call fails,
/// the value and the gradient are NaN, and the context keeps the error for [`Context::take_error`].
///
/// `context` comes from [`Context::as_ptr`]. It may be null if nothing needs binding; the error then waits for
/// [`Grad::take_error`] on the same thread.
///
/// # Safety
/// The [`Grad`] is alive or was leaked. `x` and `grad` each have `n` reals and do not overlap, nor does `grad` overlap bound data. The context and what it
/// borrows are alive, and nothing else uses the context during the call.
pub type GradFn = unsafe extern "C" fn(n: u32, x: *const f64, grad: *mut f64, context: *mut c_void) -> f64;

impl Grad {
    /// The native function. It is valid for as long as `self` is alive.
    ///
    /// ```
    /// let f = gradlift::jit::grad("|x, y| x * y")?;
    /// let (native, mut gradient) = (f.as_ptr(), [0.0; 2]);
    /// // SAFETY: `f` is alive, and both arrays have two reals.
    /// let value = unsafe { native(2, [3.0, 4.0].as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
    /// assert_eq!((value, gradient), (12.0, [4.0, 3.0]));
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the system gives no memory for a few instructions.
    pub fn as_ptr(&self) -> GradFn {
        self.stub.get_or_init(|| Stub::new(&self.compiled).expect("no memory for the native function")).function
    }

    /// The native function, valid for ever.
    pub fn leak(self) -> GradFn {
        Box::leak(Box::new(self)).as_ptr()
    }

    /// Takes the error of this thread's latest failed call through the native pointer with a null context.
    pub fn take_error(&self) -> Option<Error> {
        self.compiled.in_thread_runner(|runner| runner.error.take())
    }
}

impl Context<'_, Grad> {
    /// The last argument of a [`GradFn`]. It is valid for as long as the context is alive, even if that moves.
    pub fn as_ptr(&mut self) -> *mut c_void {
        (&raw mut *self.state).cast()
    }

    /// Takes the error of the latest failed call through the native pointer.
    pub fn take_error(&mut self) -> Option<Error> {
        self.state.runner.error.take()
    }
}

/// A function of one program, which passes its arguments and that program to [`enter`]. A C function pointer has no
/// other way to know its program when the context is null.
pub struct Stub {
    module: ManuallyDrop<JITModule>,
    function: GradFn,
}

// SAFETY: nothing is done with the module until it is dropped.
unsafe impl Sync for Stub {}

impl Stub {
    fn new(compiled: &Arc<Compiled>) -> Result<Self, Box<cranelift_module::ModuleError>> {
        let mut module = JITModule::new(JITBuilder::new(cranelift_module::default_libcall_names())?);
        let (mut context, pointer) = (module.make_context(), module.target_config().pointer_type());
        let signature = &mut context.func.signature;
        signature.params.extend([types::I32, pointer, pointer, pointer].map(AbiParam::new));
        signature.returns.push(AbiParam::new(types::F64));
        let (id, mut callee) = (module.declare_anonymous_function(signature)?, signature.clone());
        callee.params.push(AbiParam::new(pointer));

        let mut scratch = FunctionBuilderContext::new();
        let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
        let (block, callee) = (builder.create_block(), builder.import_signature(callee));
        builder.append_block_params_for_function_params(block);
        builder.switch_to_block(block);
        let mut args = builder.block_params(block).to_vec();
        args.push(builder.ins().iconst(pointer, Arc::as_ptr(compiled).expose_provenance() as i64));
        let address = builder.ins().iconst(pointer, (enter as *const ()).expose_provenance() as i64);
        let call = builder.ins().call_indirect(callee, address, &args);
        let value = builder.inst_results(call)[0];
        builder.ins().return_(&[value]);
        builder.seal_all_blocks();
        builder.finalize(module.target_config());

        module.define_function(id, &mut context)?;
        module.finalize_definitions()?;
        // SAFETY: the function has this signature, in the host's C convention.
        let function = unsafe { std::mem::transmute::<*const u8, GradFn>(module.get_finalized_function(id)) };
        Ok(Self { module: ManuallyDrop::new(module), function })
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        // SAFETY: the pointer may not be called once its `Grad` is dropped, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// # Safety
/// As for [`GradFn`].
unsafe extern "C" fn enter(n: u32, x: *const f64, grad: *mut f64, context: *mut State, compiled: &Compiled) -> f64 {
    // SAFETY: the caller gives `n` reals at each address that is not null, and the sole use of the context.
    let (x, mut gradient, context) = unsafe {
        (
            if x.is_null() { &[] } else { std::slice::from_raw_parts(x, n as usize) },
            (!grad.is_null()).then(|| std::slice::from_raw_parts_mut(grad, n as usize)),
            context.as_mut(),
        )
    };
    let is_own = context.as_ref().is_none_or(|state| std::ptr::eq(&*state.compiled, compiled));
    let direct = compiled.direct.as_ref().filter(|_| is_own).and_then(|direct| direct.call(x, gradient.as_deref_mut()));
    direct.unwrap_or_else(|| match context {
        Some(state) => serve(compiled, &mut state.runner, is_own, x, gradient),
        None => compiled.in_thread_runner(|runner| serve(compiled, runner, true, x, gradient)),
    })
}

#[inline(never)]
fn serve(compiled: &Compiled, runner: &mut Runner, is_own: bool, x: &[f64], mut gradient: Option<&mut [f64]>) -> f64 {
    let outcome = catch_unwind(AssertUnwindSafe(|| match is_own {
        true => runner.objective(compiled, x, gradient.as_deref_mut()),
        false => Err(input("the context belongs to another compiled function").into()),
    }));
    let outcome = outcome.unwrap_or_else(|_| Err(Diagnostic::new(ErrorKind::Internal, "the call panicked").into()));
    outcome.unwrap_or_else(|error| {
        runner.error = Some(error);
        gradient.unwrap_or_default().fill(f64::NAN);
        f64::NAN
    })
}
