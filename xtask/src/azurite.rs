//! The store tests on Azurite, Microsoft's emulator of Azure Blob Storage.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use crate::server::Server;
use crate::shell::{Result, Temporary, command, output, run, target};

const VERSION: &str = "3.37.0";

/// The account and its key, as `zgrid_testkit::CloudPlace` gives them to tests.
const ACCOUNT: &str = "zgridtest:emdyaWQtdGVzdC1zZWNyZXQ=";

pub(crate) fn test() -> Result {
    let (script, folder) = (install()?, Temporary::new("azurite")?);
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut azurite = command("node");
    azurite
        .arg(script)
        .args(["--blobHost", "127.0.0.1", "--blobPort", &address.port().to_string()])
        .args(["--disableTelemetry", "--inMemoryPersistence", "--silent"])
        .env("AZURITE_ACCOUNTS", ACCOUNT)
        .current_dir(&folder.0);
    let _server = Server::start("Azurite", &mut azurite, &folder.0, || TcpStream::connect(address).is_ok())?;
    let endpoint = format!("http://{address}");
    run(command("node").args(["xtask/create_container.mjs", &endpoint]).env("AZURITE_ACCOUNTS", ACCOUNT))?;
    let tests = ["test", "--test", "it", "--", "--ignored", "on_azurite"];
    run(command("cargo").args(tests).env("ZGRID_TEST_AZURE", endpoint))
}

/// Gives the script that starts the server.
fn install() -> Result<PathBuf> {
    let prefix = target().join(format!("tools/azurite-{VERSION}"));
    let script = prefix.join("node_modules/azurite/dist/src/blob/main.js");
    // npm writes this last.
    if !prefix.join("package-lock.json").exists() {
        output(command("npm").arg("--version")).ok_or("npm is missing; install Node.js 20 or later")?;
        let quietly = ["install", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"];
        run(command("npm").args(quietly).arg("--prefix").arg(prefix).arg(format!("azurite@{VERSION}")))?;
    }
    Ok(script)
}
