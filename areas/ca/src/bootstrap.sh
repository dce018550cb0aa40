#!/bin/sh
# Makes this machine a node of Thenward's: installs and enrols the agent, sets Puppet up, and converges.
# The script is safe to repeat. It takes THENWARD_TOKEN, and may be given THENWARD_NAME, THENWARD_ENVIRONMENT and, so as
# not to converge, THENWARD_WAIT.
set -eu
server='' download='' ca='' puppet_settings='' agent_options=''
# VALUES
PATH=$PATH:/usr/local/bin:/usr/sbin:/sbin:/opt/puppetlabs/bin
agent=/usr/local/bin/thenward-agent config=/etc/thenward data=/var/lib/thenward-agent
take_over=/usr/lib/thenward-agent/take-over
token=${THENWARD_TOKEN:-}
unset THENWARD_TOKEN

fail() { echo "$*" >&2 && exit 1; }
has() { command -v "$1" >/dev/null; }

install_puppet() {
  echo "Installing Puppet"
  if has apt-get; then
    apt-get update -q || true
    for package in puppet-agent openvox-agent puppet; do
      DEBIAN_FRONTEND=noninteractive apt-get install -qy -o DPkg::Lock::Timeout=300 "$package" && break
    done
  else
    manager=$(command -v dnf || command -v yum || command -v zypper) ||
      fail "This machine has no Puppet, and no apt-get, dnf, yum or zypper"
    for package in puppet-agent openvox-agent puppet; do "$manager" install -y "$package" && break; done
  fi
  has puppet || fail "The package manager could not install Puppet"
}

configure_puppet() {
  settings=$(printf '%scertname %s\n' "$puppet_settings" "$name")
  [ -z "${THENWARD_ENVIRONMENT:-}" ] || settings=$(printf '%s\nenvironment %s' "$settings" "$THENWARD_ENVIRONMENT")
  file=$(puppet config print config)
  mkdir -p "${file%/*}"
  [ -e "$file" ] || : >"$file"
  # Where two lines of a section give one setting Puppet takes the first, so each earlier one goes.
  while read -r setting _; do sed -i "/^[[:space:]]*${setting}[[:space:]]*=/d" "$file"; done <<SETTINGS
$settings
SETTINGS
  grep -q '^\[main\]' "$file" || printf '\n[main]\n' >>"$file"
  echo "$settings" | sed 's/ / = /' | sed -i '/^\[main\]/r /dev/stdin' "$file"
}

install_agent() {
  mkdir -p "$config" "${agent%/*}"
  printf '%s' "$ca" >"$config/ca.pem"
  if [ ! -x "$agent" ]; then
    # Under its own name, since the server's binary is an agent only under that.
    fresh=$(mktemp -d "$agent.XXXXXX")
    curl -fsS --noproxy '*' --retry 5 --cacert "$config/ca.pem" -o "$fresh/thenward-agent" \
      "$download?architecture=$(uname -m)" || fail "The server has no agent for $(uname -m), or cannot be reached"
    chmod 755 "$fresh/thenward-agent"
    "$fresh/thenward-agent" --version >/dev/null || fail "The server's agent does not run on this machine"
    mv "$fresh/thenward-agent" "$agent"
    rmdir "$fresh"
  fi
  # The agent removes this file once it has a certificate.
  [ -z "$token" ] || (umask 077 && printf '%s' "$token" >"$config/token")
  cat >"$config/start" <<START
#!/bin/sh
THENWARD_TOKEN=\$(cat $config/token 2>/dev/null) exec $agent --server '$server' --ca-file $config/ca.pem \
--data $data --name $name $agent_options
START
  chmod 755 "$config/start"
}

start_agent() {
  if [ -d /run/systemd/system ]; then
    # A job outlives a restart of the agent.
    printf '%s\n' '[Unit]' 'Description=Thenward agent' 'After=network-online.target' \
      '[Service]' "ExecStart=$config/start" 'KillMode=process' 'Restart=always' 'RestartSec=5' \
      '[Install]' 'WantedBy=multi-user.target' >/etc/systemd/system/thenward-agent.service
    systemctl daemon-reload
    systemctl enable thenward-agent
    # Where the agent's package is installed, that is the agent to run.
    if [ -x "$take_over" ]; then "$take_over"; else systemctl restart thenward-agent; fi
  elif [ ! -e "$data/agent.lock" ] || flock -n "$data/agent.lock" true; then
    echo "There is no systemd, so nothing will start $config/start after a reboot"
    setsid "$config/start" </dev/null >>/var/log/thenward-agent.log 2>&1 &
    echo $! >/run/thenward-agent.pid
  elif [ -s "$data/cert.pem" ]; then
    # The agent is running with a certificate, and will never read the token.
    rm -f "$config/token"
  fi
}

# Debian's package leaves Puppet's own schedule off. The service runs Puppet as it starts, so it starts one interval on.
schedule_puppet() {
  [ -d /run/systemd/system ] && systemctl --quiet enable puppet.service || return 0
  systemctl --quiet is-active puppet.service ||
    systemd-run --quiet --on-active="$(puppet config print --section agent runinterval)" systemctl start puppet.service
}

# await FILE
await() {
  for _ in $(seq 600); do
    [ -s "$1" ] && return
    sleep 0.2
  done
  fail "This machine has no certificate after two minutes: look for $name under Certificates"
}

main() {
  [ "$(id -u)" = 0 ] || fail "This must be run as root"
  name=$(echo "${THENWARD_NAME:-$(hostname -f)}" | tr '[:upper:]' '[:lower:]')
  case $name in '' | *[!a-z0-9._-]*) fail "'$name' is not a valid node name" ;; esac
  [ -z "$puppet_settings" ] || { has puppet || install_puppet; }
  [ -z "$puppet_settings" ] || configure_puppet
  install_agent
  start_agent
  [ -z "$puppet_settings" ] || schedule_puppet
  [ -z "${THENWARD_WAIT:-}" ] || return 0
  [ -n "$puppet_settings" ] || { await "$data/cert.pem" && return; }
  # Where this server is Puppet's CA, the agent hands its certificate over. Another CA must be asked by Puppet.
  case $puppet_settings in *ca_server*) await "$(puppet config print --section agent hostcert)" ;; esac
  puppet agent --onetime --no-daemonize --no-splay --no-usecacheonfailure --verbose --color false \
    --detailed-exitcodes --waitforlock 5 --maxwaitforlock 30m --waitforcert 10 --maxwaitforcert 5m ||
    [ $? = 2 ] || fail "The first Puppet run failed"
}

main
