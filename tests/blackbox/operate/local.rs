//! `init`, and the commands beside a real `paylatch dev` that runs, has stopped or has never run.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use paylatch::embedded::ANY_LOOPBACK_PORT;
use paylatch::standin::shop::{Answer, FULFILL, Kind};
use paylatch::standin::{Client, Shop, StableOps};
use paylatch_core::local::SystemClock;
use tempfile::TempDir;

use super::desk::{plain, shell};
use crate::harness::binary::{BINARY, Dev, sealed};
use crate::harness::until;

#[tokio::test]
async fn init_writes_what_dev_starts_with_and_replaces_nothing() {
    let home = TempDir::new().unwrap();
    let sh = async |line: &str| shell(home.path(), line).await;
    let read = |name| std::fs::read_to_string(home.path().join(name)).unwrap();
    sh("paylatch dev").await.fails("run `paylatch init`");
    sh("mkdir config && ln -s config link && touch template.yaml").await.ok();
    for line in ["paylatch init --config link/a.toml", "cd config && paylatch init"] {
        sh(line).await.fails("uploads all of that folder");
    }
    assert_eq!(sh("ls config").await.ok(), "");
    let said = sh("paylatch init").await.ok();
    let (config, secrets) = (read("paylatch.toml"), read("paylatch.env"));
    let mode = home.path().join("paylatch.env").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(!said.contains("whsec_") && !config.contains("whsec_"));
    sh("paylatch init").await.fails("paylatch.toml exists");
    sh("paylatch init --config paylatch.conf").await.fails("would replace paylatch.env");
    assert_eq!((read("paylatch.toml"), read("paylatch.env")), (config, secrets.clone()));
    sh("paylatch init --provider stripe --config card.toml").await.ok();
    assert_ne!(read("card.env"), secrets);
    let every_option = "sed -E 's/^# (\\[notify|[a-z_]+ = )/\\1/' card.toml > all.toml";
    sh(&format!("{every_option} && paylatch check all.toml")).await.says("/notify");

    // It has no API key yet, so it asks no provider.
    let line =
        said.lines().last().unwrap().replace("paylatch dev", &format!("exec '{BINARY}' dev"));
    let mut command = sealed("/bin/sh", home.path());
    command.args(["-c", &format!("{line} --listen 127.0.0.1:0 2> log")]);
    let dev = Dev::start(&mut command).await;
    let taken = dev.url.trim_start_matches("http://");
    sh(&format!("paylatch dev --data second --listen {taken}")).await.fails("cannot listen");
    assert!(!home.path().join("second").exists());
    let doctor = sh(". ./paylatch.env && paylatch doctor --data .paylatch").await;
    assert!(doctor.out.contains("env:PROVIDER_KEY is missing") && doctor.code == Some(1));
}

#[tokio::test]
async fn a_change_takes_effect_at_once_beside_a_server_and_otherwise_at_its_next_start() {
    let provider = StableOps::start(ANY_LOOPBACK_PORT, Arc::new(SystemClock)).await.unwrap();
    let shop = Shop::start(ANY_LOOPBACK_PORT, Kind::Plain, Arc::new(SystemClock)).await.unwrap();
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join("paylatch.toml"), plain().toml(&provider, &shop)).unwrap();
    let run = async |line: &str| shell(home.path(), &format!("paylatch {line}")).await;
    let once_listed = async |filter: &str, count: usize| {
        for _ in 0..100 {
            let listed = run(&format!("list --data .paylatch {filter}")).await.ok();
            if listed.lines().count() > count {
                return;
            }
        }
        panic!("waited in vain");
    };
    for command in ["list", "status --config paylatch.toml", "pause --reason r"] {
        run(&format!("{command} --data .paylach")).await.fails(".paylach holds no paylatch data");
    }
    run("doctor --data .paylach --config paylatch.toml").await.says("nothing has run here yet");
    assert!(!home.path().join(".paylach").exists());
    let early = run("pause --data .paylatch --config paylatch.toml --reason shadow").await;
    assert!(early.err.contains("no server has ever run") && early.code == Some(0));

    // It sweeps once, as it starts, so only the doorbell can be the cause of what follows.
    let mut command = Dev::command(home.path(), "1h");
    let dev = Dev::start(&mut command).await;
    shop.script(FULFILL, [Answer::status(500), Answer::status(500)]);
    for id in ["a", "b"] {
        let (url, paid) = (format!("{}/webhooks/usdc", dev.url), provider.paid(id, "25.00"));
        assert_eq!(Client::default().deliver(&url, &paid).await.unwrap(), 204);
    }
    once_listed("--status fulfilling", 2).await;
    assert!(shop.calls(FULFILL).is_empty());
    run("resume --data .paylatch --reason r").await.ok();
    once_listed("--status held", 2).await;
    assert_eq!(run("resolve a --fulfill --data .paylatch --reason r").await.err, "");
    once_listed("--status fulfilled", 1).await;

    drop(dev);
    run("status --data .paylatch").await.says("NOT RUNNING");
    let alone = run("resolve b --fulfill --data .paylatch --reason r").await;
    assert!(alone.err.contains("no server is running") && shop.shipments() == ["a"]);
    let _dev = Dev::start(&mut command).await;
    until(|| shop.shipments() == ["a", "b"]).await;
}
