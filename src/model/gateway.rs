//! The loopback server that harnesses call in place of the provider.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::{Map, Value, json};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::caller::{Caller, refusal};
use super::client::LARGEST_BODY;
use super::provider::Provider;
use super::relay::{self, Relay, RelayMessage, RelayedRequest};
use super::request::{APIS, Endpoint, conversation, freeze, own_api};
use super::token::{Account, ActiveCall, CallBudget, CallLogs, CallRecords, Fault, GatewayToken};
use crate::config::{ModelConfig, Retry};
use crate::process::{check_interrupt, clip, locked, parse_json_line};

/// A running gateway. It stops when dropped.
pub struct Gateway {
    runtime: Runtime,
    address: SocketAddr,
    handler: Handler,
}

/// Serves requests. Each request gets a clone.
#[derive(Clone)]
struct Handler {
    model: Arc<ModelConfig>,
    route: Route,
    logs: CallLogs,
}

#[derive(Clone)]
enum Route {
    Direct(Arc<Provider>),
    Relayed(Arc<dyn Relay>),
}

impl Gateway {
    /// Starts serving `model` on a free loopback port. `backoff` gives the first wait between retries.
    pub fn start(model: &ModelConfig, backoff: Retry, budget: Arc<dyn CallBudget>) -> Result<Self> {
        Self::listen(model, Route::Direct(Provider::new(model, backoff, budget)?.into()))
    }

    /// Starts a gateway that forwards each call to the gateway behind `relay`, and so needs no key.
    pub fn relayed(model: &ModelConfig, relay: Arc<dyn Relay>) -> Result<Self> {
        Self::listen(model, Route::Relayed(relay))
    }

    fn listen(model: &ModelConfig, route: Route) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let _inside = runtime.enter();
        let handler = Handler { model: model.clone().into(), route, logs: CallLogs::default() };
        let listener = tokio::net::TcpSocket::new_v4()
            .and_then(|socket| {
                socket.bind((Ipv4Addr::LOCALHOST, 0).into()).and_then(|()| socket.listen(4096))
            })
            .context("cannot open a loopback port for the model gateway")?;
        let address = listener.local_addr()?;
        // Without TCP_NODELAY, the small chunks of a stream would be held back and sent together.
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let router = axum::Router::new().fallback(serve).with_state(handler.clone());
        runtime.spawn(axum::serve(listener, router).into_future());
        Ok(Self { runtime, address, handler })
    }

    /// The model that this gateway serves.
    pub fn model(&self) -> &ModelConfig {
        &self.handler.model
    }

    /// Issues a token whose calls are charged to `account`. `trace` is the caller's own trace file, if it has one.
    pub fn issue_token(&self, account: Account, trace: Option<Arc<File>>) -> GatewayToken {
        GatewayToken::new(&self.handler.logs, account, trace)
    }

    /// Says that the config works for the baseline, so that a refusal is no longer blamed on it untested. After a
    /// resume, no call has shown that yet.
    pub fn note_scored_baseline(&self) {
        if let Route::Direct(provider) = &self.handler.route {
            provider.client.note_answer();
        }
    }

    /// Says that the run is resumed, perhaps after a refusal that still holds, so that no refusal is believed untested.
    pub fn note_resume(&self) {
        if let Route::Direct(provider) = &self.handler.route {
            provider.blame.note_that_it_worked();
        }
    }

    /// Where it listens.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Makes one call of our own. Each turn is a role and a text. Unless the result has a fault, it holds that call.
    pub fn ask(&self, account: Account, turns: &[(&str, String)]) -> Result<CallRecords> {
        let token = self.issue_token(account, None);
        let (api, body) = conversation(self.model(), turns);
        let active = token.log.begin_call().context("a new gateway token is closed")?;
        self.wait_for(self.handler.clone().forward(active, api.into(), body, HeaderMap::new()))?;
        Ok(token.close()?)
    }

    /// The path of an API on which the provider takes requests, or why there is none. If no call has shown that yet,
    /// a tiny request is sent at the cost of `account`: on the API of our own calls, and with `any_api` on the others.
    pub fn working_path(&self, account: &str, any_api: bool) -> Result<Result<&'static str, Fault>> {
        let Route::Direct(provider) = self.handler.route.clone() else {
            bail!("only the machine that has the key can try the provider");
        };
        let own = own_api(self.model());
        let others = APIS.into_iter().filter(|&api| any_api && api != own);
        let apis: Vec<_> = [own].into_iter().chain(others).collect();
        let token = self.issue_token(Account::Trials(account.into()), None);
        let log = token.log.clone();
        let api = self.wait_for(async move { provider.working_api(&log, &apis).await })?;
        Ok(api.map(|api| Endpoint::from(api).path()))
    }

    /// Runs `work` to its end, or until Ctrl-C.
    fn wait_for<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let task = self.runtime.spawn(work);
        while !task.is_finished() {
            check_interrupt()?;
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        Ok(self.runtime.block_on(task)?)
    }

    /// Starts a call that another machine's gateway has relayed. Once the call is over, the returned `Arc` is the
    /// only reference to its token.
    pub fn start_relayed_call(
        &self,
        request: RelayedRequest,
        deliver: impl Fn(RelayMessage) + Send + Sync + 'static,
    ) -> Result<Arc<GatewayToken>> {
        let token = Arc::new(self.issue_token(request.account.clone(), None));
        let active = token.log.begin_call().context("a new gateway token is closed")?;
        let headers = request.headers();
        let answer = self.handler.clone().forward(active, request.endpoint, request.body, headers);
        let task_token = token.clone();
        self.runtime.spawn(async move { relay::send_answer(answer.await, &task_token, deliver).await });
        Ok(token)
    }
}

impl Handler {
    /// Begins a call if the request has a live token, in OpenAI's header or in Anthropic's.
    fn begin_call(&self, headers: &HeaderMap) -> Option<ActiveCall> {
        let tokens =
            ["authorization", "x-api-key"].into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
        let logs = locked(&self.logs);
        tokens.filter_map(|token| logs.get(token.rsplit(' ').next()?)).find_map(|log| log.begin_call())
    }

    async fn forward(
        self,
        active: ActiveCall,
        endpoint: Endpoint,
        body: Map<String, Value>,
        headers: HeaderMap,
    ) -> Response {
        let (caller, response) = oneshot::channel();
        // The call gets a task of its own, since this one is dropped when the caller hangs up.
        match self.route {
            Route::Direct(provider) => {
                let request = match freeze(&self.model, endpoint, body, &headers) {
                    Ok(request) => request,
                    Err(why) => return turn_down(&active, StatusCode::BAD_REQUEST, why),
                };
                tokio::spawn(async move { provider.call(active, request, Caller::new(caller)).await })
            }
            Route::Relayed(relay) => {
                let request = RelayedRequest::new(&active, endpoint, body, &headers);
                tokio::spawn(relay::call(relay, active, request, caller))
            }
        };
        response.await.unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY, "the gateway is stopping"))
    }
}

/// Refuses a request that the gateway cannot serve. Its trial counts, so the user is told.
fn turn_down(active: &ActiveCall, status: StatusCode, why: &str) -> Response {
    active.log.warn(format!("the gateway refused a request of a harness, so its trial counts: {why}"));
    refusal(status, why)
}

async fn serve(State(handler): State<Handler>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Some(active) = handler.begin_call(&head.headers) else {
        return refusal(
            StatusCode::UNAUTHORIZED,
            "this key belongs to no running trial; use OPENAI_API_KEY or ANTHROPIC_API_KEY as given",
        );
    };
    let path = head.uri.path().trim_start_matches("/v1");
    if (&head.method, path) == (&Method::GET, "/models") {
        let list = json!({"object": "list", "data": [{"id": handler.model.name, "object": "model"}]});
        return ([("content-type", "application/json")], list.to_string()).into_response();
    }
    let Some(endpoint) = Endpoint::at(path).filter(|_| head.method == Method::POST) else {
        // Later parts of a path hold ids, which would make each warning a new one.
        let root = clip(path.split('/').nth(1).unwrap_or_default(), 80);
        let rest = if path.matches('/').count() > 1 { "/…" } else { "" };
        let why = format!(
            "only POST /v1/chat/completions, /v1/responses and /v1/messages are served, and not {} /{root}{rest}",
            head.method
        );
        return turn_down(&active, StatusCode::NOT_FOUND, &why);
    };
    match axum::body::to_bytes(body, LARGEST_BODY).await.ok().and_then(|bytes| parse_json_line(&bytes)) {
        Some(body) => handler.forward(active, endpoint, body, head.headers).await,
        None => {
            turn_down(&active, StatusCode::BAD_REQUEST, "the body must be a JSON object of at most 64 MiB")
        }
    }
}
