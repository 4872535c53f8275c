//! A child's rule for `/etc/resolv.conf` may hold for that one file, which network managers replace.

use toolward_tests::json;

use crate::machine::{Kernel, with, with_mount};
use crate::probe::{Probe, child_with, upstream};

#[test]
fn a_child_that_needs_dns_is_replaced_when_resolv_conf_is() {
    let machine = with(Kernel::Whole)[0];
    let setup = child_with(json!({ "network": "any" }))
        .set("upstreams.proxied", upstream(json!({})))
        .file("etc/resolv.conf", "the old settings")
        .file("etc/new", "the new settings");
    let gateway = machine.serve(with_mount(machine.write(setup), "etc", "/etc"));
    let [child, proxied] = ["child", "proxied"].map(|name| Probe::of(&gateway, name));
    let (before, read) = (proxied.identity(), ["read", "/etc/resolv.conf"]);
    assert_eq!(child.can(&read), "the old settings");

    let [new, old] = ["etc/new", "etc/resolv.conf"].map(|it| gateway.folder.path(it));
    std::fs::rename(new, old).unwrap();

    gateway.wait_for_log("a child is stopped, since it can't read the new /etc/resolv.conf");
    child.identity();
    assert_eq!(child.can(&read), "the new settings");
    assert_eq!(proxied.identity(), before);
}
