#!/bin/sh
# Stands in for apt, so that the demo never patches this machine. The agent's own functions call these.
# shellcheck disable=SC2034
manager=demo reboot_flag=/nonexistent

# Each line has a package, its old version and its new one.
demo_versions() {
  echo 'curl 7.88.1-10+deb12u7 7.88.1-10+deb12u8'
  echo 'openssl 3.0.9-1 3.0.15-1~deb12u1'
  [ "$DEMO_ROLE" != tomcat ] || echo 'linux-image-amd64 6.1.106-3 6.1.119-1'
}

demo_is_installed() { [ -e "$DEMO_HOME/patched-$1" ]; }

list_packages() {
  demo_versions | while read -r name old new; do
    demo_is_installed "$name" && old=$new
    printf 'dpkg\t%s\t%s\tinstalled\n' "$name" "$old"
  done
}

demo_pending() {
  demo_versions | while read -r name _ new; do
    demo_is_installed "$name" || printf '%s\t%s\n' "$name" "$new"
  done
}

demo_installable() { demo_pending; }
demo_plan() { for name in "$@"; do demo_pending | grep "^$name	"; done; }
demo_security() { printf '%s\n' openssl linux-image-amd64; }
demo_held() { [ "$DEMO_ROLE" != mysql ] || echo mariadb-server; }
demo_refreshed_at() { stat -c %Y "$DEMO_HOME/agent.log"; }
demo_needs_reboot() { cmp -s "$DEMO_HOME/patched-linux-image-amd64" "$DEMO_HOME/boot_id"; }
demo_refresh() { echo 'A script stands in for apt.'; }
demo_prepare() { true; }
demo_exclude() { true; }
demo_download() { sleep 0.7; }
demo_install() { for name in "$@"; do cp "$DEMO_HOME/boot_id" "$DEMO_HOME/patched-$name"; done; }
