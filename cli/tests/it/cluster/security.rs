//! Who can reach a cluster's ports.

use std::os::unix::fs::PermissionsExt;

use super::rig::{Host, QUERY, Rig, answer, folder_with_rows};
use crate::support::{Folder, Outcome, pelton};

fn with_certificates(names: &[&str]) -> Folder {
    let folder = folder_with_rows();
    for name in names {
        assert_eq!(folder.run(&["certificates", "--output", name]).status, Some(0));
    }
    folder
}

#[test]
fn other_addresses_than_loopback_need_tls_or_consent() {
    pelton(&["scheduler", "--listen=0.0.0.0:0"]).fails(2, &["0.0.0.0:0", "--tls", "--insecure"]);
    let worker = ["worker", "--master=pelton://127.0.0.1:1", "--listen=0.0.0.0:0"];
    pelton(&worker).fails(2, &["0.0.0.0:0", "--tls", "--insecure"]);
}

#[test]
fn certificates_are_private_and_never_replaced() {
    let folder = with_certificates(&["keys"]);
    assert_eq!(folder.list("keys"), ["ca.pem", "cert.pem", "key.pem"]);
    let key = folder.path("keys/key.pem");
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o077, 0);
    folder.run(&["certificates", "--output=keys"]).fails(1, &["keys", "already has"]);
    folder.run(&["scheduler", "--tls=rows"]).fails(1, &["ca.pem"]);
    std::fs::write(key, "no key").unwrap();
    folder.run(&["scheduler", "--listen=127.0.0.1:0", "--tls=keys"]).fails(1, &["cannot listen"]);
}

#[test]
fn each_port_refuses_a_client_without_the_clusters_certificate() {
    let folder = with_certificates(&["keys", "others", "stranger"]);
    // This one trusts the cluster, so only the cluster can be the one to refuse.
    std::fs::copy(folder.path("keys/ca.pem"), folder.path("stranger/ca.pem")).unwrap();
    let keys = format!("--tls={}", folder.path("keys").display());
    let rig = Rig::on(Host::new(), folder, "127.0.0.1:0", &[&keys]);
    let workers = [rig.worker(), rig.worker()];
    assert_eq!(rig.start(QUERY).finish().quiet(), answer());

    let ask = |address: &str, flags: &[&str]| {
        let master = format!("--master=pelton://{address}");
        Outcome::of(rig.folder.command(&["jobs", &master]).args(flags))
    };
    ask(&workers[0].address, &[&keys]).fails(1, &["it is a worker"]);
    for address in [&rig.scheduler.address, &workers[0].address] {
        for flags in [&[][..], &["--tls=others"], &["--tls=stranger"]] {
            let refused = ask(address, flags);
            assert!(!refused.messages.contains("it is a worker"), "{refused:?}");
            assert_eq!(refused.fails(1, &["cannot reach", "--tls"]), "");
        }
    }
}
