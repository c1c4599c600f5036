//! The bearer token.

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::Shared;
use crate::error::{Error, Result};

const VARIABLE: &str = "LAZYGNN_TOKEN";

pub struct Token {
    secret: String,
    is_generated: bool,
}

impl Token {
    pub fn from_environment() -> Result<Self> {
        let Some(given) = std::env::var_os(VARIABLE) else {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map_err(Error::internal)?;
            return Ok(Self { secret: format!("{:032x}", u128::from_le_bytes(random)), is_generated: true });
        };
        // A secret that comes from a file often ends in a line break.
        let secret = given.to_string_lossy().trim().to_owned();
        if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid(format!("{VARIABLE} must be ASCII without spaces, and not empty")));
        }
        Ok(Self { secret, is_generated: false })
    }

    /// A token that was given is not printed, where a log would keep it.
    pub fn for_display(&self) -> String {
        if self.is_generated { self.secret.clone() } else { format!("${VARIABLE}") }
    }

    fn matches(&self, offered: &str) -> bool {
        self.secret.as_bytes().ct_eq(offered.as_bytes()).into()
    }
}

/// A browser cannot add a header when it opens a page, so the dashboard alone takes the token in its address.
pub async fn require(State(app): Shared, request: Request, next: Next) -> Result<Response> {
    #[derive(Deserialize)]
    struct Address {
        token: String,
    }
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let offered = match header {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim().to_owned()),
        // Tokens in Base64 hold `+`, which a query would turn into a space.
        _ if request.uri().path() == "/" => {
            Query::<Address>::try_from_uri(request.uri()).ok().map(|query| query.token.replace(' ', "+"))
        }
        _ => None,
    };
    let cause = match offered {
        Some(token) if app.token.matches(&token) => return Ok(next.run(request).await),
        Some(_) => "the token is wrong",
        None => "a token is needed: send `Authorization: Bearer TOKEN`, or open the dashboard at /?token=TOKEN",
    };
    Err(Error::new(StatusCode::UNAUTHORIZED, cause))
}
