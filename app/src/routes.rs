//! The table of pages, actions and calls, from which the server makes its routes.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use thenward_services::secret;

use crate::failure::Result;
use crate::{Answer, Failure, Fields, Page, Rendered, Visit};

type Erased<In, Out> = Arc<dyn for<'a> Fn(&'a Visit, In) -> BoxFuture<'a, Result<Out>> + Send + Sync>;

/// Everything that a browser can ask for.
#[derive(Default)]
pub struct Routes {
    /// The pages, each with its path. A path may have `{placeholders}`.
    pub pages: Vec<(&'static str, PageHandler)>,
    /// The actions, to which forms are posted, each with its name.
    pub actions: Vec<(&'static str, Action)>,
    /// The calls, to which scripts post JSON, each with its name.
    pub calls: Vec<(&'static str, Call)>,
}

#[derive(Clone)]
pub struct PageHandler {
    /// Whether the page is for visitors who have not signed in.
    pub is_public: bool,
    read: Erased<(), Page>,
}

#[derive(Clone)]
pub struct Action {
    is_public: bool,
    run: Erased<Fields, Answer>,
}

#[derive(Clone)]
pub struct Call(Erased<Vec<u8>, String>);

/// An `async fn(&Visit) -> Result<Page>`. The trait exists to say that the function's future is `Send`.
pub(crate) trait PageFn<'a>: Fn(&'a Visit) -> Self::Future + Copy + Send + Sync + 'static {
    type Future: Future<Output = Result<Page>> + Send + 'a;
}

impl<'a, F, R> PageFn<'a> for F
where
    F: Fn(&'a Visit) -> R + Copy + Send + Sync + 'static,
    R: Future<Output = Result<Page>> + Send + 'a,
{
    type Future = R;
}

/// An `async fn(&Visit, In) -> Result<Out>`. The trait exists to say that the function's future is `Send`.
pub(crate) trait InputFn<'a, In, Out>: Fn(&'a Visit, In) -> Self::Future + Copy + Send + Sync + 'static {
    type Future: Future<Output = Result<Out>> + Send + 'a;
}

impl<'a, F, R, In, Out> InputFn<'a, In, Out> for F
where
    F: Fn(&'a Visit, In) -> R + Copy + Send + Sync + 'static,
    R: Future<Output = Result<Out>> + Send + 'a,
{
    type Future = R;
}

impl Routes {
    pub fn all() -> Self {
        let mut routes = Self::default();
        crate::pages::add_routes(&mut routes);
        routes
    }

    pub(crate) fn page(&mut self, path: &'static str, read: impl for<'a> PageFn<'a>) {
        self.add_page(path, false, read);
    }

    pub(crate) fn public_page(&mut self, path: &'static str, read: impl for<'a> PageFn<'a>) {
        self.add_page(path, true, read);
    }

    fn add_page(&mut self, path: &'static str, is_public: bool, read: impl for<'a> PageFn<'a>) {
        self.pages.push((path, PageHandler { is_public, read: Arc::new(move |visit, ()| Box::pin(read(visit))) }));
    }

    pub(crate) fn action(&mut self, name: &'static str, run: impl for<'a> InputFn<'a, Fields, Answer>) {
        self.add_action(name, false, run);
    }

    pub(crate) fn public_action(&mut self, name: &'static str, run: impl for<'a> InputFn<'a, Fields, Answer>) {
        self.add_action(name, true, run);
    }

    fn add_action(&mut self, name: &'static str, is_public: bool, run: impl for<'a> InputFn<'a, Fields, Answer>) {
        self.actions.push((name, Action { is_public, run: Arc::new(move |visit, form| Box::pin(run(visit, form))) }));
    }

    pub(crate) fn call<In, Out>(&mut self, name: &'static str, run: impl for<'a> InputFn<'a, In, Out>)
    where
        In: DeserializeOwned + Send + 'static,
        Out: Serialize + 'static,
    {
        let call = Call(Arc::new(move |visit, body| {
            Box::pin(async move {
                let unreadable = |_| Failure::invalid("The server cannot read this request. Reload the page");
                let request = serde_json::from_slice(&body).map_err(unreadable)?;
                let answer = run(visit, request).await?;
                Ok(serde_json::to_string(&answer).map_err(thenward_services::Error::internal)?)
            })
        }));
        self.calls.push((name, call));
    }
}

impl PageHandler {
    pub async fn render(&self, visit: &Visit) -> Rendered {
        let page = (self.read)(visit, ()).await.unwrap_or_else(|failure| Page::failed(visit, failure));
        page.render(visit).await
    }
}

impl Action {
    /// Runs the action for a form, at most once for each rendering of that form with the same values.
    pub async fn run(&self, visit: &Visit, form: Fields) -> Result<Answer> {
        let digest = form.token().map(|_| secret::digest(&format!("{form:?}")));
        let action = async {
            if !self.is_public && !visit.is_signed_in() {
                return Err(Failure::signed_out());
            }
            (self.run)(visit, form).await
        };
        match digest {
            Some(digest) => visit.site.repeats.once(digest, action).await,
            None => action.await,
        }
    }
}

impl Call {
    /// Takes a request in JSON, and gives its answer in JSON.
    pub async fn run(&self, visit: &Visit, request: Vec<u8>) -> Result<String> {
        if !visit.is_signed_in() {
            return Err(Failure::signed_out());
        }
        (self.0)(visit, request).await
    }
}
