//! Tests of the pool's bounds, with small limits.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};

use super::*;

const MIB: usize = 1 << 20;

/// A pool in which each lane has one thread, and room for one in its queue.
fn small_pool(change: impl Fn(&mut Limits)) -> Arc<Pool> {
    let limits = |lane: Lane| {
        let mut limits = Limits { threads: 1, queue: 1, ..lane.limits() };
        change(&mut limits);
        limits
    };
    Arc::new(Pool::new(limits, 4 * MIB))
}

async fn write_for_ever(mut sink: Sink) -> Result<Sink> {
    loop {
        sink.write(&[b' '; 1000])?;
    }
}

async fn spin() -> Result<()> {
    loop {
        checkpoint()?;
        std::thread::yield_now();
    }
}

#[tokio::test]
async fn a_full_lane_refuses_at_once_and_holds_up_no_other_lane() {
    let pool = small_pool(|limits| limits.stall_when_busy = limits.stall);
    let endless = pool.stream(Lane::Query, write_for_ever).await.unwrap();
    let mut queued = Box::pin(pool.run(Lane::Query, async { Ok("queued") }));
    assert!(futures_util::FutureExt::now_or_never(&mut queued).is_none());

    assert!(matches!(pool.run(Lane::Query, async { Ok(()) }).await, Err(Error::Busy(_))));
    assert_eq!(pool.run(Lane::Compile, async { Ok("compile") }).await.unwrap(), "compile");
    let status = pool.status()[Lane::Query as usize];
    assert_eq!((status.running, status.waiting, status.refused), (1, 1, 1));

    drop(endless);
    assert_eq!(queued.await.unwrap(), "queued");
}

#[tokio::test]
async fn work_gives_up_its_thread_when_its_caller_goes_or_it_panics() {
    let pool = small_pool(|_| ());
    tokio::time::timeout(Duration::from_millis(20), pool.run(Lane::Query, spin())).await.unwrap_err();
    let failed = pool.run::<()>(Lane::Query, async { panic!("on purpose") }).await;
    assert!(matches!(failed, Err(Error::Internal(_))));
    pool.run(Lane::Query, async { Ok(()) }).await.unwrap();
}

#[tokio::test]
async fn the_deadline_stops_work_that_computes_and_work_that_waits() {
    let pool = small_pool(|limits| limits.deadline = Duration::from_millis(20));
    for outcome in [pool.run(Lane::Query, spin()).await, pool.run(Lane::Query, std::future::pending()).await] {
        assert!(outcome.unwrap_err().to_string().contains("deadline of 20ms"));
    }
}

#[tokio::test]
async fn a_slow_client_loses_its_thread_to_waiting_work_and_its_answer_ends_in_an_error() {
    let pool = small_pool(|limits| limits.stall_when_busy = Duration::from_millis(20));
    let unread = pool.stream(Lane::Query, write_for_ever).await.unwrap();
    pool.run(Lane::Query, async { Ok(()) }).await.unwrap();

    let mut chunks: Vec<_> = unread.collect().await;
    assert!(chunks.pop().unwrap().unwrap_err().to_string().contains("too slowly"));
    assert!(chunks.len() <= 9, "the work ran only a few chunks ahead");
}

#[test]
fn each_lane_has_its_own_connections_and_no_slow_client_keeps_others_out_for_over_a_minute() {
    for lane in Lane::iter() {
        assert_eq!(Lane::iter().filter(|other| other.readers() == lane.readers()).count(), 1, "{lane:?}");
        assert!(lane.limits().stall_when_busy <= Duration::from_secs(60), "{lane:?}");
    }
}

#[tokio::test]
async fn a_stream_is_whole_or_fails() {
    let pool = small_pool(|_| ());
    let text: Vec<_> = (0..2 * MIB + 1).map(|number| (number % 251) as u8).collect();
    let written = text.clone();
    let whole = pool.stream(Lane::Export, |mut sink| async move { sink.write(&written).map(|()| sink) });
    assert!(whole.await.unwrap().try_concat().await.unwrap() == text);

    let fail_early = |mut sink: Sink| async move { sink.write(b"[").and(Err(Error::bad_cursor())) };
    assert!(matches!(pool.stream(Lane::Export, fail_early).await, Err(Error::Invalid(_))));
    assert!(pool.stream(Lane::Export, |sink| async { Ok(sink) }).await.unwrap().is_empty());
}

#[tokio::test]
async fn the_budget_is_shared_and_never_refuses_a_compile() {
    let pool = small_pool(|_| ());
    let hold = async |lane, bytes| {
        let inner = pool.clone();
        pool.run(lane, async move { inner.hold(bytes) }).await
    };
    let first = hold(Lane::Query, 3 * MIB).await.unwrap();
    assert!(matches!(hold(Lane::Page, 2 * MIB).await, Err(Error::Busy(why)) if why.contains("budget of 4 MiB")));
    assert!(matches!(hold(Lane::Page, 5 * MIB).await, Err(Error::Invalid(why)) if why.contains("budget of 4 MiB")));
    assert!(matches!(hold(Lane::Query, MIB).await, Err(Error::Busy(why)) if why.contains("budget of 3 MiB")));
    assert!(hold(Lane::Page, MIB).await.is_ok());
    assert!(hold(Lane::Compile, 2 * MIB).await.is_ok());
    drop(first);
    assert_eq!(pool.held_bytes(), 0);
}

#[tokio::test]
async fn work_may_use_the_pool_from_inside_it() {
    let pool = small_pool(|_| ());
    let inner = pool.clone();
    let nested = async move { inner.run(Lane::Page, async { Ok("nested") }).await };
    assert_eq!(pool.run(Lane::Page, nested).await.unwrap(), "nested");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_queries_and_exports_have_low_priority() {
    let niceness = async || rustix::process::getpriority_process(None).map_err(Error::internal);
    let pool = small_pool(|_| ());
    let usual = niceness().await.unwrap();
    let read = move || async move { niceness().await };
    assert_eq!(pool.run(Lane::Query, read()).await.unwrap(), (usual + 10).min(19));
    assert_eq!(pool.run(Lane::Query, at_normal_priority(read())).await.unwrap(), usual);
    assert_eq!(pool.run(Lane::Compile, read()).await.unwrap(), usual);
}
