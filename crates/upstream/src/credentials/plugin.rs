//! Exec credential plugins. What a plugin prints on stdout is never quoted in an error.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::{Credential, Issued, Policy, bearer};
use crate::bounded::{MOST_CONFIG_BYTES, too_large};
use crate::tls::ClientCertificate;

/// Time enough to log in with a browser. A plugin that hangs must not block requests for ever.
const TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Plugin {
    pub(crate) command: PathBuf,
    pub(crate) policy: Policy,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) api_version: String,
    pub(crate) install_hint: String,
    pub(crate) cluster: Option<Value>,
    pub(crate) interactive: Interactive,
}

/// Whether a plugin gets our standard input.
pub(crate) enum Interactive {
    Never,
    IfAvailable,
    Always,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    status: Answer,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    pub(super) async fn run(&self) -> Result<Issued, String> {
        let issued = self.output().await.and_then(|output| self.read(&output));
        issued.map_err(|problem| format!("the exec plugin {}: {problem}", self.command.display()))
    }

    async fn output(&self) -> Result<Vec<u8>, String> {
        let program = self.policy.admit(&self.command)?;
        let program = program.ok_or_else(|| match self.install_hint.trim() {
            "" => "it is not installed".to_owned(),
            hint => format!("it is not installed. {hint}"),
        })?;
        let interactive = match (&self.interactive, std::io::stdin().is_terminal()) {
            (Interactive::Always, false) => return Err("it needs a terminal on stdin".into()),
            (Interactive::Never, _) => false,
            (_, terminal) => terminal,
        };
        let mut info = json!({
            "kind": "ExecCredential",
            "apiVersion": self.api_version,
            "spec": {"interactive": interactive},
        });
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let child = Command::new(program)
            .arg0(&self.command)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .env("KUBERNETES_EXEC_INFO", info.to_string())
            .stdin(if interactive {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| error.to_string())?;
        (tokio::time::timeout(TIMEOUT, output(child)).await)
            .map_err(|_| format!("it gave no answer in {TIMEOUT:?}"))?
            .map_err(|error| error.to_string())
    }

    fn read(&self, output: &[u8]) -> Result<Issued, String> {
        let ExecCredential {
            api_version,
            status,
        } = (serde_json::from_slice(output).ok())
            .or_else(|| serde_saphyr::from_slice(output).ok())
            .ok_or("it did not print an ExecCredential with a status")?;
        if api_version != self.api_version {
            return Err(format!("it did not answer in {}", self.api_version));
        }
        let given = |field: Option<String>| field.filter(|text| !text.is_empty());
        let pair = (status.client_certificate_data, status.client_key_data);
        let certificate = match (given(pair.0), given(pair.1)) {
            (Some(chain), Some(key)) => {
                Some(ClientCertificate::from_pem(chain.as_ref(), key.as_ref())?)
            }
            (None, None) => None,
            _ => return Err("it gave only one of a certificate and a key".into()),
        };
        let token = given(status.token).map(|token| bearer(token.as_ref()));
        if token.is_none() && certificate.is_none() {
            return Err("it gave neither a token nor a certificate".into());
        }
        let expires = given(status.expiration_timestamp).map(|time| time.parse());
        Ok(Issued {
            credential: Credential {
                authorization: token.transpose()?,
                certificate,
            },
            expires: (expires.transpose()).map_err(|_| "its expirationTimestamp is not a time")?,
        })
    }
}

/// What a plugin prints, if it succeeds.
async fn output(mut child: Child) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stdout) = child.stdout.take() {
        let mut stdout = stdout.take(MOST_CONFIG_BYTES as u64 + 1);
        if stdout.read_to_end(&mut bytes).await? > MOST_CONFIG_BYTES {
            return Err(too_large(MOST_CONFIG_BYTES));
        }
    }
    match child.wait().await? {
        status if status.success() => Ok(bytes),
        status => Err(std::io::Error::other(format!("it failed ({status})"))),
    }
}
