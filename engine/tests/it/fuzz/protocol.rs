//! Damaged messages to a scheduler and a worker of the test's own, which must go on serving.

use std::time::Duration;

use arrow_flight::FlightData;
use arrow_flight::flight_service_client::FlightServiceClient;
use bytes::Bytes;
use futures::channel::mpsc;
use pelton::daemon::{Security, Worker, start_scheduler};
use pelton::{GpuMode, Session};
use rand::Rng;
use rand::rngs::StdRng;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tonic::Streaming;
use tonic::transport::{Channel, Endpoint};

use super::{edit_json, edit_text, flip_bits, fuzz, small_session};
use crate::support::{dividing, rows, run};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("PELTON_SOURCE_HASH"));
const QUERY: &str = "SELECT value % 2 AS k, sum(value) FROM range(10) GROUP BY k ORDER BY k";
/// Those of each stage.
const TASKS: [usize; 3] = [1, 2, 2];
const ANSWER: [&str; 2] = ["0 20", "1 25"];
const TEXTS: &[&str] = &["", " ", "Single", "Hashed", "Sampled", "Blocks", "-1", "0 0", "\0"];
/// A damaged job may wait for good, until its client leaves.
const TIMEOUT: Duration = Duration::from_millis(300);

struct Peer {
    outgoing: mpsc::UnboundedSender<FlightData>,
    incoming: Streaming<FlightData>,
}

fn frame(message: impl Into<Bytes>, body: Bytes) -> FlightData {
    FlightData::new().with_app_metadata(message).with_data_body(body)
}

fn opening(request: Value) -> Vec<u8> {
    json!({"version": VERSION, "request": request}).to_string().into()
}

impl Peer {
    async fn open(channel: &Channel, opening: Vec<u8>) -> Option<Self> {
        let (outgoing, frames) = mpsc::unbounded();
        outgoing.unbounded_send(frame(opening, Bytes::new())).unwrap();
        let reply = FlightServiceClient::new(channel.clone()).do_exchange(frames).await;
        Some(Self { outgoing, incoming: reply.ok()?.into_inner() })
    }

    fn send(&self, message: &Value, body: Bytes) {
        self.outgoing.unbounded_send(frame(message.to_string(), body)).ok();
    }

    async fn next(&mut self) -> Option<(Value, Bytes)> {
        let frame = self.incoming.message().await.ok()??;
        Some((serde_json::from_slice(&frame.app_metadata).unwrap(), frame.data_body))
    }

    async fn soon(&mut self) -> Option<(Value, Bytes)> {
        tokio::time::timeout(TIMEOUT, self.next()).await.ok()?
    }
}

fn joining() -> Value {
    json!({"Join": {"id": "other", "address": "", "threads": 1, "device": null, "cached": []}})
}

fn ended(task: &Value) -> Value {
    let report = json!({"counts": {"rows_read": 0, "bytes_read": 0, "rows": 0, "bytes": 0}, "sizes": [9, 0],
                        "notes": [], "on_gpu": false, "spilled_bytes": 0, "cached": [],
                        "chunks": 0, "tallies": [], "plan": null});
    json!({"Ended": [task["run"], {"Ok": report}]})
}

/// The request and the plans of the query's three stages, as a worker that only pretends sees them.
async fn overhear(channel: &Channel, client: &Session) -> (Value, Vec<Bytes>) {
    let mut worker = Peer::open(channel, opening(joining())).await.unwrap();
    let for_query = client.clone();
    let query = std::thread::spawn(move || run(&for_query, QUERY));
    let (mut stages, mut plans, mut settings) = (Vec::new(), Vec::new(), Value::Null);
    for (stage, tasks) in TASKS.into_iter().enumerate() {
        let mut started = Vec::new();
        while started.len() < tasks {
            let (message, plan) = worker.next().await.unwrap();
            started.extend(message.get("Run").cloned());
            plans.extend(message.get("Run").map(|_| plan));
        }
        let (none, inputs) = (vec![Value::Null; tasks], Vec::from_iter(stage.checked_sub(1)));
        stages.push(json!({"files": none, "near": none,
                           "shown": {"tasks": tasks, "inputs": inputs, "attempts": [], "operators": []},
                           "freedom": {"divided": inputs, "by_range": false, "splittable": inputs, "least_bytes": 1},
                           "keys": {"given": [0], "most_bytes": 99, "taken": []},
                           "inputs": inputs, "subqueries": [], "layout": started[0]["layout"]}));
        settings = started[0]["settings"].clone();
        if stages.len() < TASKS.len() {
            started.iter().for_each(|task| worker.send(&ended(task), Bytes::new()));
        }
    }
    client.cancel_all();
    query.join().unwrap().unwrap_err();
    let job = json!({"name": "job", "stages": stages, "settings": settings, "is_repeatable": true,
                     "speculates": true, "needs_device": false, "artifacts": [], "retains": false, "is_watched": true, "is_analyzed": false});
    (json!({"Run": job}), plans)
}

fn damaged(dice: &mut StdRng, mut message: Value) -> Value {
    (0..dice.random_range(1..=2)).for_each(|_| edit_json(dice, &mut message, TEXTS));
    message
}

struct Cluster {
    scheduler: Channel,
    worker: Channel,
    job: Value,
    plans: Vec<Bytes>,
}

impl Cluster {
    /// Gives the client's stream, and the rows that it is offered.
    async fn submit(
        &self,
        job: Value,
        plans: &[Bytes],
        timeout: Duration,
    ) -> Option<(Peer, Value)> {
        let mut client = Peer::open(&self.scheduler, opening(job)).await?;
        plans.iter().for_each(|plan| client.send(&Value::Null, plan.clone()));
        loop {
            let (message, _) = tokio::time::timeout(timeout, client.next()).await.ok()??;
            if message.get("Progress").is_none() {
                return Some((client, message.get("Ready")?[0].clone()));
            }
        }
    }

    async fn disturb(&self, dice: &mut StdRng) -> Option<()> {
        let (job, mut plans) = (self.job.clone(), self.plans.clone());
        match dice.random_range(0..6) {
            0 => {
                let mut bytes = opening(job);
                edit_text(dice, &mut bytes, &["[", "{", "\"", "9", "-", ","]);
                Peer::open(&self.scheduler, bytes).await?;
            }
            1 | 2 => drop(self.submit(damaged(dice, job), &plans, TIMEOUT).await),
            3 => {
                let plan = dice.random_range(0..plans.len());
                let mut bytes = plans[plan].to_vec();
                flip_bits(dice, &mut bytes);
                plans[plan] = bytes.into();
                self.submit(job, &plans, TIMEOUT).await;
            }
            4 => {
                let (mut client, rows) = self.submit(job, &plans, TIMEOUT).await?;
                let fetch = json!({"Rows": {"source": rows[0], "buckets": [0], "way": "SharedMemory", "chunks": {"start": 0, "end": 1}}});
                // Otherwise the damage would reach no further than the parser.
                serde_json::from_value::<pelton_cluster::protocol::Request>(fetch.clone()).unwrap();
                for request in [fetch, json!({"Samples": [rows[0], "Compressed"]})] {
                    if let Some(mut fetching) =
                        Peer::open(&self.worker, opening(damaged(dice, request))).await
                    {
                        while fetching.soon().await.is_some() {}
                    }
                }
                client
                    .send(&damaged(dice, json!({"Lost": [rows[0]["run"], "gone"]})), Bytes::new());
                client.send(&json!("Done"), Bytes::new());
                client.soon().await;
            }
            _ => {
                let mut join = if dice.random() { damaged(dice, joining()) } else { joining() };
                // Any other text would be looked up as a host.
                join.pointer_mut("/Join/address")
                    .into_iter()
                    .for_each(|address| *address = "".into());
                let mut worker = Peer::open(&self.scheduler, opening(join)).await?;
                let pretend = async {
                    while let Some((message, _)) = worker.next().await {
                        let (task, mut reply) = (&message["Run"], ended(&message["Run"]));
                        if dice.random() {
                            reply["Ended"][1] = json!({"Err": {"Lost": [task["run"], "gone"]}});
                        }
                        worker.send(&damaged(dice, reply), Bytes::new());
                    }
                };
                let job = tokio::time::timeout(TIMEOUT, self.submit(job, &plans, TIMEOUT));
                tokio::select! { _ = job => {}, () = pretend => {} }
            }
        }
        Some(())
    }

    async fn wait_for_workers(scheduler: &Channel, count: usize) {
        loop {
            let mut asking = Peer::open(scheduler, opening(json!("Workers"))).await.unwrap();
            if asking.next().await.unwrap().0.as_array().unwrap().len() == count {
                return;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

#[test]
fn protocol() {
    fuzz(40, || {
        let (runtime, security) = (Runtime::new().unwrap(), Security::default());
        let connect = |address: &str| {
            runtime
                .block_on(Endpoint::from_shared(format!("http://{address}")).unwrap().connect())
                .unwrap()
        };
        let scheduler = start_scheduler("127.0.0.1:0", &security, None).unwrap();
        let (channel, master) = (
            connect(&scheduler.address().to_string()),
            format!("pelton://{}", scheduler.address()),
        );
        let client = dividing(Session::builder().master(&master).gpu(GpuMode::Off));
        let client = client
            .set("cluster.tasks", "2")
            .set("cluster.min_workers", "1")
            .set("cluster.adaptive", "false")
            .build()
            .unwrap();
        let (job, plans) = runtime.block_on(overhear(&channel, &client));
        runtime.block_on(Cluster::wait_for_workers(&channel, 0));

        let worker = Worker::new(small_session(), &master, None, &security).unwrap();
        let address = worker.describe().split(' ').next().unwrap().to_owned();
        std::thread::spawn(move || worker.run());
        let cluster = Cluster { scheduler: channel, worker: connect(&address), job, plans };
        let whole = cluster.submit(cluster.job.clone(), &cluster.plans, Duration::from_secs(60));
        assert!(runtime.block_on(whole).is_some(), "the job fails before it is damaged");
        move |dice| {
            let _running = &scheduler;
            runtime.block_on(cluster.disturb(dice));
            runtime.block_on(Cluster::wait_for_workers(&cluster.scheduler, 1));
            assert_eq!(rows(&client, QUERY), ANSWER);
        }
    });
}
