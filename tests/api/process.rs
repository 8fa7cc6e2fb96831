//! Hosts that fork, or that the system restricts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use gradlift::ErrorKind::{Cancelled, Limit};
use gradlift::Limits;
use gradlift::jit::{self, Options};

use crate::{DEEP, SPIN, TOUCHY, WIDE, in_own_process, point, refused, with_a_helper};

/// Does `work` in the child of a fork, which must end in good time.
#[track_caller]
fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child never returns to the test harness.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(120);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    assert_eq!(status, 0, "the child failed");
}

fn timed(milliseconds: u64) -> Options {
    Options::new().limits(Limits { timeout: Some(Duration::from_millis(milliseconds)), ..Limits::default() })
}

#[test]
fn a_child_times_out_and_drops_what_its_parent_used() {
    in_own_process(|| {
        let [called, dropped] = [(); 2].map(|()| timed(20).grad(SPIN).unwrap());
        [&called, &dropped].iter().for_each(|f| refused(f.value(&[1.0]), Limit, "out of time"));
        in_child(move || {
            drop(dropped);
            refused(called.value(&[1.0]), Limit, "out of time");
            in_child(|| refused(called.value(&[1.0]), Limit, "out of time"));
            assert_eq!(called.value(&[-1.0]).unwrap(), -1.0);
        });
    });
}

#[test]
fn a_child_works_whatever_other_threads_were_doing() {
    in_own_process(|| {
        let (wide, x) = (&timed(60_000).grad(WIDE).unwrap(), &point(400));
        let (mut context, mut cancelled) = (wide.context(), jit::grad(SPIN).unwrap().context());
        let (wanted, canceller) = (with_a_helper(&mut context, |c| c.value(x).unwrap()), cancelled.canceller());
        let latest = Mutex::new(Arc::new(jit::grad(TOUCHY).unwrap()));
        let compile = || {
            let f = Arc::new(jit::grad(TOUCHY).unwrap());
            *latest.lock().unwrap() = f.clone();
            use_every_build(&f);
        };
        let call = || assert_eq!(wide.value(x).unwrap(), wanted);
        let call_anew = || assert_eq!(wide.context().value(x).unwrap(), wanted);
        let cancel = || (canceller.cancel(), std::thread::yield_now()).0;
        let chores: [&(dyn Fn() + Sync); 4] = [&compile, &call, &call_anew, &cancel];

        let (started, done) = (&Barrier::new(chores.len() + 1), &AtomicBool::new(false));
        std::thread::scope(|scope| {
            for chore in chores {
                scope.spawn(move || {
                    started.wait();
                    while !done.load(Relaxed) {
                        chore();
                    }
                });
            }
            started.wait();
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                for round in 0..30 {
                    let half_compiled = latest.lock().unwrap().clone();
                    in_child(|| {
                        use_every_build(&half_compiled);
                        assert_eq!(with_a_helper(&mut context, |c| c.value(x).unwrap()), wanted);
                        call();
                        canceller.cancel();
                        refused(cancelled.value(&[1.0]), Cancelled, "cancelled");
                        let f = jit::grad(&format!("|x: [real]| logsumexp(x) + {round}")).unwrap();
                        assert_eq!(f.value(&[2.0]).unwrap(), f64::from(2 + round));
                    });
                }
            }));
            done.store(true, Relaxed);
            outcome.unwrap();
        });
    });
}

/// Each of these compiles at its first use.
fn use_every_build(touchy: &jit::Grad) {
    assert_eq!(touchy.value(&[0.0]).unwrap(), 0.0);
    assert_eq!(touchy.call(&[0.0], &mut [0.0]).unwrap(), 0.0);
    assert!(touchy.check(&[0.5]).unwrap().is_empty());
    touchy.as_ptr();
}

/// As `ulimit -v 500000` does.
fn limit_address_space() {
    let limit = libc::rlimit { rlim_cur: 500_000 << 10, rlim_max: 500_000 << 10 };
    // SAFETY: it only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn programs_run_in_little_address_space() {
    in_own_process(|| {
        limit_address_space();
        assert_eq!(jit::grad("|x| x").unwrap().value(&[3.0]).unwrap(), 3.0);

        let mut contexts: Vec<_> = (0..20).map(|_| jit::grad(DEEP).unwrap().context()).collect();
        for context in &mut contexts {
            let mut slope = [0.0];
            assert_eq!((context.bind("n", 100_000).unwrap().call(&[2.0], &mut slope).unwrap(), slope), (2e5, [1e5]));
        }
        refused(contexts[0].bind("n", -1).unwrap().value(&[2.0]), Limit, "ulimit -v");

        let (mut context, x) = (jit::grad(WIDE).unwrap().context(), point(400));
        let alone = Options::new().threads(1).grad(WIDE).unwrap().value(&x).unwrap();
        assert_eq!(with_a_helper(&mut context, |c| c.value(&x).unwrap()), alone);
        let recurs = format!("{DEEP} |x: [real]| sum(map(x, |y| main(y, 1000) * sum(map(x, sin))))");
        assert_eq!(jit::grad(&recurs).unwrap().value(&[0.0; 2000]).unwrap(), 0.0);
    });
}

#[test]
fn little_address_space_lowers_the_limit_on_nesting_and_crashes_nothing() {
    in_own_process(|| {
        limit_address_space();
        let nested = |depth| format!("|x| {}x{}", "if x > 0 { 1 + ".repeat(depth), " } else { x }".repeat(depth));
        assert_eq!(jit::grad(&nested(100)).unwrap().value(&[1.0]).unwrap(), 101.0);
        refused(jit::grad(&nested(1500)), Limit, "nest");

        let same = jit::program("enum Chain { End, Link(Chain) } fn main(c: Chain) -> Chain { c }").unwrap();
        let json = format!(r#"{}"End"{}"#, r#"{"Link": "#.repeat(990), "}".repeat(990));
        assert_eq!(
            same.context().bind_json("c", &json).unwrap().run().unwrap().to_string().matches("Link").count(),
            990
        );
    });
}

/// Makes `mprotect` refuse `PROT_EXEC`, as a hardened service's sandbox does.
fn deny_executable_memory() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data};
    use std::mem::offset_of;
    let step = |code: u32, k: u32, skip_if_false| libc::sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let mut filter = [
        load(offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, libc::SYS_mprotect as u32, 3),
        load(offset_of!(seccomp_data, args) + 2 * size_of::<u64>()),
        step(BPF_JMP | BPF_JSET, libc::PROT_EXEC as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel only reads the program.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &program), 0);
    }
}

#[test]
fn denied_executable_memory_is_not_called_a_bug() {
    in_own_process(|| {
        let general = || jit::Options::new().specialize(false).grad(TOUCHY);
        in_child(|| {
            deny_executable_memory();
            refused(general(), Limit, "denies executable memory");
        });
        let f = general().unwrap();
        deny_executable_memory();
        refused(jit::grad(TOUCHY).unwrap().value(&[0.5]), Limit, "denies executable memory");
        refused(general(), Limit, "denies executable memory");
        refused(f.value(&[0.5]), Limit, "denies executable memory");
        assert!(f.call(&[0.5], &mut [0.0]).is_ok());
    });
}
