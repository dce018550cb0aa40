use serde_json::json;

use super::Lab;

/// With an empty database of dpkg, the host is one whose packages are rpm's.
const SETUP: &str = "
    for name in app other tls; do rpm_package lab-$name 1; done
    : >/var/lib/dpkg/status
    mkdir -p /etc/dnf/vars /etc/yum.repos.d
    echo 1 >/etc/dnf/vars/releasever
    printf '[lab]\nbaseurl=file:///var/local/repository\ngpgcheck=0\n' >/etc/yum.repos.d/lab.repo
    dnf --assumeyes install lab-app lab-other lab-tls
    for name in app other; do rpm_package lab-$name 2; done
    rpm_package lab-tls 2 security
    dnf --refresh makecache
";

#[tokio::test]
async fn dnf_installs_only_what_it_is_asked_for_and_fails_with_its_reason() {
    let lab = Lab::start(9, SETUP).await;
    lab.until_pending(&["lab-app 2-1 false", "lab-other 2-1 false", "lab-tls 2-1 true"]).await;
    assert_eq!(lab.noop(json!({ "packages": "lab-a*" })).await, ["lab-app 1-1 2-1", "Would change 1 package"]);
    assert_eq!(lab.patch(json!({ "security": true })).await, ["lab-tls 1-1 2-1", "Changed 1 package"]);
    assert_eq!(lab.patch(json!({ "exclude": "lab-other" })).await, ["lab-app 1-1 2-1", "Changed 1 package"]);

    lab.run("mv /var/local/repository /var/local/gone");
    lab.expect_failure(&["The repositories cannot be read", "repo 'lab'"]).await;
    lab.run("mv /var/local/gone /var/local/repository; mount -t tmpfs -o size=16k full /usr/share/lab-other");
    lab.expect_failure(&["The updates were not all installed", "more space"]).await;
    lab.run("umount /usr/share/lab-other");
    assert_eq!(lab.patch(json!({})).await, ["lab-other 1-1 2-1", "Changed 1 package"]);
    lab.until_pending(&[]).await;
}
