//! A scripted service for the policy's `checks`.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::Setup;
use crate::http::{Exchange, Server};
use crate::wait::lock;

type Answering = Arc<dyn Fn(&Value, &Exchange) + Send + Sync>;

/// Allows everything until it is told otherwise.
pub struct Service {
    pub server: Server,
    inputs: Arc<Mutex<Vec<Value>>>,
    answering: Arc<Mutex<Answering>>,
}

impl Service {
    pub fn start() -> Self {
        let inputs = Arc::<Mutex<Vec<Value>>>::default();
        let answering: Arc<Mutex<Answering>> = Arc::new(Mutex::new(Arc::new(|_, _| {})));
        let (seen, current) = (inputs.clone(), answering.clone());
        let server = Server::http(move |exchange| {
            let input = exchange.json()["input"].take();
            lock(&seen).push(input.clone());
            let answer = lock(&current).clone();
            answer(&input, exchange);
        });
        let service = Self {
            server,
            inputs,
            answering,
        };
        service.decide(|_| json!({ "allow": true }));
        service
    }

    /// `decide` gets each `input`, and gives the `result`.
    pub fn decide(&self, decide: impl Fn(&Value) -> Value + Send + Sync + 'static) {
        self.answer(move |input, exchange| {
            exchange.respond_json(200, &json!({ "result": decide(input) }));
        });
    }

    /// For an answer of any shape, or none.
    pub fn answer(&self, answer: impl Fn(&Value, &Exchange) + Send + Sync + 'static) {
        *lock(&self.answering) = Arc::new(answer);
    }

    /// Each `input` so far, in order.
    pub fn inputs(&self) -> Vec<Value> {
        lock(&self.inputs).clone()
    }
}

impl Setup {
    /// Its time limit is long, so that a loaded machine doesn't make it late.
    pub fn service(self, name: &str, service: &Service) -> Self {
        let settings = json!({ "url": service.server.url("/decide"), "timeout": "20s" });
        self.set(&format!("services.{name}"), settings)
    }
}
