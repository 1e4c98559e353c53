//! A real S3 server on loopback, for the length of one command.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::server::Server;
use crate::shell::{Result, Temporary, command, output, run, target};

/// Runs `client` with the server's address in `ZGRID_TEST_S3`. The bucket and the keys are those that
/// `zgrid_testkit::s3_place` gives to tests.
pub(crate) fn serve(client: &mut Command) -> Result {
    let program = install()?;
    let temporary = Temporary::new("minio")?;
    let folder = &temporary.0;
    // MinIO takes each folder that it finds for a bucket.
    fs::create_dir_all(folder.join("data/zgrid"))?;
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut minio = command(program);
    minio
        .arg("server")
        .arg(folder.join("data"))
        .args(["--address", &address.to_string(), "--certs-dir"])
        .arg(folder.join("certs"))
        .envs([("MINIO_ROOT_USER", "zgrid-test"), ("MINIO_ROOT_PASSWORD", "zgrid-test-secret")])
        .envs([("MINIO_UPDATE", "off"), ("MINIO_CALLHOME_ENABLE", "off"), ("MINIO_BROWSER", "off")]);
    let _server = Server::start("MinIO", &mut minio, folder, || is_ready(address).unwrap_or(false))?;
    run(client.env("ZGRID_TEST_S3", format!("http://{address}")))
}

/// The `minio` on the path, or else conda-forge's.
fn install() -> Result<PathBuf> {
    let works = |program: &str| output(command(program).arg("--version")).is_some();
    if works("minio") {
        return Ok("minio".into());
    }
    let prefix = target().join("tools/minio");
    let program = prefix.join("bin/minio");
    if program.exists() {
        return Ok(program);
    }
    if works("micromamba") {
        let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "minio-server", "--prefix"];
        run(command("micromamba").args(create).arg(prefix))?;
    } else {
        // Neither pip nor Debian has micromamba, but pip has the conda project's own installer library.
        let script = ["run", "--no-project", "--with", "py-rattler==0.28.0", "xtask/install_minio.py"];
        run(command("uv").args(script).arg(prefix))?;
    }
    Ok(program)
}

fn is_ready(address: SocketAddr) -> std::io::Result<bool> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    write!(stream, "GET /minio/health/cluster HTTP/1.0\r\nHost: {address}\r\n\r\n")?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    Ok(status.ends_with(b" 200"))
}
