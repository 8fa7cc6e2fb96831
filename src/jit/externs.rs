//! The functions that a host supplies for `extern fn`, and their linking to a program.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_value::Value;
use smallvec::SmallVec;

use super::Options;
use super::host::{Datum, Decoder, Image, Numbers, Reader, Source, Typed, array_words, count_words};
use super::stack::panic_reason;
use crate::error::{Diagnostic, Error, ErrorKind, Outcome};
use crate::ir::{HostCall, Op};
use crate::limits::Limits;
use crate::lower::layout::{LayoutId, Layouts};
use crate::lower::{Lowered, Parameter};
use crate::source::Span;

/// What a host's function may fail with. It becomes the [`source`](std::error::Error::source) of the call's error.
pub type HostError = Box<dyn std::error::Error + Send + Sync>;

/// A closure that [`Options::host`](super::Options::host) takes: one of up to eight arguments that serde reads, which
/// gives `Result<R, HostError>` for an `R` that serde writes.
pub trait HostFunction<Arguments>: Send + Sync + 'static {
    #[doc(hidden)]
    const ARITY: Option<usize>;

    /// Gives what one of the request's methods gave.
    #[doc(hidden)]
    fn answer(&self, request: &Request) -> Result<Answer, HostError>;
}

macro_rules! host_functions {
    ($($first:ident $($rest:ident)*)?) => {
        host_functions!(@one $($first $($rest)*)?);
        $(host_functions!($($rest)*);)?
    };
    (@one $($argument:ident)*) => {
        impl<Function, R: Serialize, $($argument: DeserializeOwned),*> HostFunction<($($argument,)*)> for Function
        where
            Function: Fn($($argument),*) -> Result<R, HostError> + Send + Sync + 'static,
        {
            const ARITY: Option<usize> = Some(<[&str]>::len(&[$(stringify!($argument)),*]));

            #[allow(unused_mut, unused_variables)]
            fn answer(&self, request: &Request) -> Result<Answer, HostError> {
                let mut arguments = request.arguments().map(|(ty, datum)| Typed::new(request.layouts, ty, datum));
                let mut next = || arguments.next().expect("linking counted them");
                request.serialized(&self($(next().to_rust::<$argument>().map_err(Error::from)?),*)?)
            }
        }
    };
}
host_functions!(A B C D E F G H);

/// How deep arguments and results may nest. They are converted on the stack of the call.
pub(super) const NESTING: usize = 100;

/// One call of a host's function.
pub struct Request<'a> {
    pub layouts: &'a Layouts,
    call: &'a HostCall,
    values: &'a [Datum],
    result: &'a Parameter,
}

/// A value of the result's type, or the slopes. It borrows nothing.
pub struct Answer(Datum);

impl Request<'_> {
    pub fn arguments(&self) -> impl ExactSizeIterator<Item = (LayoutId, &Datum)> {
        self.call.parameters.iter().copied().zip(self.values)
    }

    pub fn is_for_slopes(&self) -> bool {
        self.call.order > 0
    }

    /// Answers with slopes. The program checks their number.
    pub fn slopes(&self, slopes: Vec<f64>) -> Answer {
        assert!(self.is_for_slopes(), "the request is for a value");
        Answer(Datum::Reals(Numbers::Owned(slopes)))
    }

    /// Answers with a value.
    pub fn read<'s>(&self, source: &mut impl Source<'s>) -> Result<Answer, HostError> {
        assert!(!self.is_for_slopes(), "the request is for slopes");
        Ok(Answer(self.decoder().source(self.result, source).map_err(unfit)?.deep_copy()))
    }

    fn serialized(&self, value: &impl Serialize) -> Result<Answer, HostError> {
        fn push_reals(value: Value, reals: &mut Vec<f64>) -> Result<(), HostError> {
            match value {
                Value::Seq(items) => items.into_iter().try_for_each(|item| push_reals(item, reals)),
                number => Ok(number.deserialize_into().map(|real| reals.push(real))?),
            }
        }
        if !self.is_for_slopes() {
            return Ok(Answer(self.decoder().rust(self.result, value).map_err(unfit)?));
        }
        let mut slopes = Vec::new();
        push_reals(serde_value::to_value(value)?, &mut slopes).map(|()| self.slopes(slopes))
    }

    fn decoder(&self) -> Decoder<'_> {
        Decoder::new(self.layouts, &[], NESTING)
    }
}

fn unfit(fault: Diagnostic) -> HostError {
    fault.message.replacen("argument ", "its ", 1).into()
}

impl Options {
    /// Supplies the program's `extern fn` of this name. It must give the same result for the same arguments.
    ///
    /// ```
    /// let options = gradlift::jit::Options::new().host("cube_root", |x: f64| Ok(x.cbrt()));
    /// let f = options.function("extern fn cube_root(x: real) -> real;  |x| cube_root(x) + 1")?;
    /// assert_eq!(f.evaluate(&[8.0])?, [3.0]);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn host<A>(mut self, name: impl Into<String>, function: impl HostFunction<A>) -> Self {
        self.hosts.insert(name.into(), 0, function);
        self
    }

    /// Supplies the slopes of an `extern fn` that has no rule. The closure takes the same arguments, and gives a number or
    /// nested sequences of them: a row for each real of the result, with a column for each real of the arguments.
    pub fn host_slopes<A>(mut self, name: impl Into<String>, slopes: impl HostFunction<A>) -> Self {
        self.hosts.insert(name.into(), 1, slopes);
        self
    }
}

type Supplied = dyn Fn(&Request) -> Result<Answer, HostError> + Send + Sync;

/// By name and [order](HostCall::order), with their arities.
#[derive(Clone, Default)]
pub struct Hosts(BTreeMap<(String, usize), (Option<usize>, Arc<Supplied>)>);

impl Hosts {
    fn insert<A, F: HostFunction<A>>(&mut self, name: String, order: usize, function: F) {
        self.0.insert((name, order), (F::ARITY, Arc::new(move |request: &Request| function.answer(request))));
    }

    /// Gives each host call of a program its function. Only slopes may be missing, until a call needs them.
    pub fn link(&self, lowered: &Lowered, limits: &Limits) -> Outcome<()> {
        let (mut calls, mut layouts) = (Vec::new(), None);
        for func in lowered.program.funcs.values() {
            func.body.visit(&mut |inst| {
                if let Op::Host(call) = &inst.op {
                    calls.push((call.clone(), inst.span));
                }
            });
        }
        for (call, span) in calls {
            match self.0.get(&(call.name.clone(), call.order)) {
                None if call.name.contains(crate::types::typed::HOLE) => {
                    let layouts = layouts.get_or_insert_with(|| Arc::new(lowered.layouts.clone())).clone();
                    super::tracing::link_assertion(&call, layouts, *limits);
                }
                None if call.order == 0 => return Err(call.missing().at(span)),
                None => {}
                Some(&(Some(arity), _)) if arity != call.parameters.len() => {
                    let (name, count) = (&call.name, call.parameters.len());
                    let message = format!("`{name}` has {count} parameters, but the host's closure takes {arity}");
                    return Err(Diagnostic::new(ErrorKind::Type, message).at(span));
                }
                Some((_, function)) => {
                    let layouts = layouts.get_or_insert_with(|| Arc::new(lowered.layouts.clone())).clone();
                    let link = Link::new(&call, span, function.clone(), layouts, limits);
                    // SAFETY: generated code passes the words of the call's arguments, with room for its results.
                    _ = call.linked.set(Box::new(move |call, words| unsafe { link.run(call, words) }));
                }
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Hosts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

struct Link {
    function: Arc<Supplied>,
    layouts: Arc<Layouts>,
    limits: Limits,
    result: Parameter,
}

thread_local! {
    /// The latest answer that holds arrays, which generated code copies before it does anything else.
    static LENT: RefCell<Option<(Datum, Option<Image>)>> = const { RefCell::new(None) };
}

impl Link {
    fn new(call: &HostCall, span: Span, function: Arc<Supplied>, layouts: Arc<Layouts>, limits: &Limits) -> Self {
        let result = Parameter { name: "result".into(), is_differentiated: false, layout: call.result, span };
        Self { function, layouts, limits: Limits { nesting: limits.nesting.min(NESTING), ..*limits }, result }
    }

    /// # Safety
    /// `words` holds the live arguments of the call, and has room for its results.
    unsafe fn run(&self, call: &HostCall, words: *mut u64) -> Outcome<()> {
        let (layouts, mut values, mut next) = (&*self.layouts, SmallVec::<[Datum; 4]>::new(), words);
        for &layout in &call.parameters {
            let count = count_words(&layouts[layout].leaves);
            // SAFETY: the caller's promise.
            unsafe {
                values.push(Reader::read(layouts, &self.limits, layout, std::slice::from_raw_parts(next, count))?);
                next = next.add(count);
            }
        }
        let request = Request { layouts, call, values: &values, result: &self.result };
        let fault = |reason| Diagnostic::new(ErrorKind::Host, format!("`{}` {reason}", call.name));
        let Answer(datum) = catch_unwind(AssertUnwindSafe(|| (self.function)(&request)))
            .map_err(|panic| fault(format!("panicked: {}", panic_reason(&*panic))))?
            .map_err(|error| fault(format!("failed: {error}")).caused_by(error))?;

        // SAFETY: the answer has the type of the results, and `LENT` keeps what its words point to.
        let give = |results: &[u64]| unsafe { words.copy_from_nonoverlapping(results.as_ptr(), results.len()) };
        let image = match &datum {
            Datum::Real(real) => {
                give(&[real.to_bits()]);
                return Ok(());
            }
            Datum::Reals(reals) => {
                give(&array_words(reals.as_ptr(), reals.len()));
                None
            }
            _ => Some(Image::new(layouts, call.result, &datum)).inspect(|image| give(&image.words)),
        };
        LENT.set(Some((datum, image)));
        Ok(())
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/host-functions.md")]
struct HostFunctionsPage;
