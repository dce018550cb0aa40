#!/bin/sh
# The functions that list and install a node's updates. `Patching::program` adds "list_packages", and calls "main".
#
# What a person reads goes to standard error. What the caller reads goes to descriptor 3, as records of words with tabs
# between them. A patch is told what to do in the variables below, which hold only checked patterns and numbers.
only=${PATCH_ONLY-} exclude=${PATCH_EXCLUDE-} security=${PATCH_SECURITY-} noop=${PATCH_NOOP-} seconds=${PATCH_SECONDS-}

record() { (IFS='	' && printf '%s\n' "$*" >&3); }

# Turns each line of standard input into a record that starts with the word $1.
records() { sed "/^\$/d; s/^/$1	/" >&3; }

# Ends with a failure. $1 says what could not be done, and the caller finds the cause in the output.
fail() {
  record failed "$1"
  exit 1
}

# Whether the name $1 matches one of the patterns in $2.
matches() {
  for pattern in $2; do
    # shellcheck disable=SC2254 # It is meant as a pattern.
    case ${1%%:*} in $pattern) return 0 ;; esac
  done
  return 1
}

# Prints when the newest of some files last changed. The arguments are those of find.
newest() { find "$@" -printf '%C@\n' 2>/dev/null | sort -n | tail -n 1; }

# Prints when the system started. In a container, that is later than when the kernel did.
boot_time() {
  ticks=$(sed 's/.*) //' /proc/1/stat | cut -d ' ' -f 20)
  echo $(($(sed -n 's/^btime //p' /proc/stat) + ticks / $(getconf CLK_TCK)))
}

# shellcheck disable=SC2086 # "pins" is nothing, or one option with no space in it.
apt_get() {
  apt-get --quiet --assume-yes ${pins-} -o DPkg::Lock::Timeout=60 -o Dpkg::Use-Pty=0 \
    -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@" 3>&-
}

# Runs apt_get until it no longer finds a lock taken. The job's timeout ends the wait.
apt_get_waiting() {
  has_said=
  until said=$(apt_get "$@" 2>&1); do
    case $said in
      *'Could not get lock'*) [ "$has_said" ] || echo "Waiting for the package manager's lock" ;;
      *) printf '%s\n' "$said" && return 1 ;;
    esac
    [ "$(date +%s)" -lt "$deadline" ] || { printf '%s\n' "$said" && return 1; }
    has_said=yes
    sleep 2
  done
  printf '%s\n' "$said"
}

# apt_simulate PATTERN ARGUMENT...: prints the name and the new version from each planned installation that matches.
apt_simulate() {
  planned=$1
  shift
  plan=$(apt_get --simulate "$@") || return
  printf '%s\n' "$plan" | sed -n "/$planned/s/^Inst \([^ ]*\) [^(]*(\([^ ]*\) .*/\1	\2/p"
}

# A planned upgrade has the old version in brackets after its name.
apt_pending() { apt_simulate '^Inst [^ ]* \[' dist-upgrade; }

apt_installable() { apt_simulate '^Inst [^ ]* \[' upgrade --with-new-pkgs; }

# Prints those of the packages that have a version in a security suite which is newer than the installed one.
apt_security() {
  [ $# -gt 0 ] || return 0
  policy=$(apt-cache policy "$@") || return
  printf '%s\n' "$policy" | awk '
    /^[^ ]/ { name = $1; sub(/:$/, "", name); is_newer = 1 }
    $1 == "***" { is_newer = 0 }
    is_newer && $3 ~ /security/ { print name; is_newer = 0 }'
}

apt_held() { apt-mark showhold; }

apt_refreshed_at() {
  eval "$(apt-config shell lists Dir::State::lists/d state Dir::State/d)"
  newest "${lists-}" "${state-}/periodic" -maxdepth 1 \( -name '*Release' -o -name '*Packages*' -o -name update-success-stamp \)
}

# On Debian a new kernel leaves no /run/reboot-required.
apt_needs_reboot() { [ "$(find /boot -maxdepth 1 -name 'vmlinuz-*' -newerct "@$(boot_time)" 2>/dev/null)" ]; }

apt_prepare() {
  # Another program's installation looks unfinished until it has released its lock.
  apt_get_waiting -o DPkg::Lock::Timeout=0 check || return
  # shellcheck disable=SC2016 # dpkg-query fills in these names.
  unfinished=$(dpkg-query --show --showformat ' ${Package} is ${db:Status-Status}\n' | grep -E ' is (half-|unpacked)')
  if [ "$unfinished" ]; then
    dpkg --audit
    printf 'Error: dpkg has not finished an earlier change, which "dpkg --configure -a" may repair:\n%s\n' "$unfinished"
    return 1
  fi
}

apt_refresh() {
  apt_get_waiting -o APT::Update::Error-Mode=any update || return
  # An apt that is older than 2.2 only warns.
  case $said in *'index files failed to download'*) return 1 ;; esac
}

# Pins the excluded packages for this run alone, so that apt keeps back whatever needs a newer one.
apt_exclude() {
  eval "$(apt-config shell preferences Dir::Etc::Preferences/f)"
  pin_file=$(mktemp /tmp/thenward-pins.XXXXXX) || return
  trap 'rm -f "$pin_file"' EXIT
  printf 'Package: %s\nPin: version *\nPin-Priority: -1\n\n' "$exclude" >"$pin_file" || return
  [ ! -e "${preferences-}" ] || cat "$preferences" >>"$pin_file" || return
  pins=-oDir::Etc::Preferences=$pin_file
}

apt_plan() { apt_simulate '^Inst' install --only-upgrade --no-remove "$@"; }

apt_download() { apt_get_waiting install --only-upgrade --no-remove --download-only "$@"; }

# apt takes a package that is named for one that a person wants, and autoremove would then keep it for ever.
apt_install() {
  automatic=$(apt-mark showauto "$@")
  apt_get install --only-upgrade --no-remove "$@"
  installed_status=$?
  # shellcheck disable=SC2086 # The names are words.
  [ -z "$automatic" ] || apt-mark auto $automatic >/dev/null
  return "$installed_status"
}

dnf_run() {
  for pattern in ${dnf_excluded-}; do set -- "--exclude=$pattern" "$@"; done
  dnf --assumeyes '--setopt=*.skip_if_unavailable=False' "$@" 3>&-
}

dnf_upgrades() { dnf_run --quiet --cacheonly repoquery --upgrades --latest-limit=1 "$@"; }

dnf_pending() { dnf_upgrades --queryformat '%{name}	%{evr}\n'; }

dnf_installable() {
  held=$(dnf_held)
  upgrades=$(dnf_pending) || return
  printf '%s\n' "$upgrades" | while read -r name version; do
    matches "$name" "$held" || printf '%s\t%s\n' "$name" "$version"
  done
}

dnf_security() { dnf_run --quiet --cacheonly repoquery --upgrades --security --queryformat '%{name}\n'; }

# dnf 4 lists a lock as NAME-EPOCH:VERSION, and dnf 5 as "Package name: NAME". Without its plugin, dnf 4 has none.
dnf_held() {
  dnf --quiet --cacheonly versionlock list 2>/dev/null | sed -n 's/^Package name: //p; s/^\([^ !]*\)-[0-9]*:.*/\1/p'
}

dnf_refreshed_at() { newest "${dnf_root-}/var/cache/dnf" "${dnf_root-}/var/cache/libdnf5" -path '*/repodata/*'; }

# These are the packages that "dnf needs-restarting" goes by, which not every node has.
dnf_needs_reboot() {
  installed_at=$(rpm --query --queryformat '%{INSTALLTIME}\n' kernel kernel-core kernel-rt glibc linux-firmware \
    systemd dbus dbus-broker dbus-daemon microcode_ctl | grep '^[0-9]' | sort -n | tail -n 1)
  [ "${installed_at:-0}" -gt "$(boot_time)" ]
}

dnf_prepare() { true; }

dnf_refresh() { dnf_run --refresh makecache; }

dnf_exclude() { dnf_excluded=$exclude; }

dnf_plan() { dnf_upgrades --queryformat '%{name}	%{evr}\n' "$@"; }

dnf_download() { dnf_run upgrade --downloadonly "$@"; }

dnf_install() { dnf_run upgrade "$@"; }

record_reboot() {
  if [ -e "${reboot_flag-/run/reboot-required}" ] || "${manager}_needs_reboot"; then
    record reboot true
    return 0
  fi
  record reboot false
  return 1
}

# Sets "names" to the packages that the function $1 lists and that the patch is asked for.
choose() {
  listed=$("${manager}_$1") || return
  names=
  for name in $(printf '%s\n' "$listed" | cut -f 1); do
    { [ -z "$only" ] || matches "$name" "$only"; } && ! matches "$name" "$exclude" && names="$names $name"
  done
  [ "$security" ] || return 0
  # shellcheck disable=SC2086 # The names are words.
  for_security=$("${manager}_security" $names) || return
  names=$(for name in $names; do printf '%s\n' "$for_security" | grep -Fx -m 1 -e "$name"; done)
  return 0
}

# Reads only what the package manager has fetched already.
survey() {
  record_reboot
  refreshed_at=$("${manager}_refreshed_at")
  [ "$refreshed_at" ] || { echo "Error: $manager has fetched no lists yet" && fail 'The updates cannot be listed'; }
  record refreshed "${refreshed_at%.*}"
  pending=$("${manager}_pending") || fail 'The updates cannot be listed'
  # shellcheck disable=SC2046 # The names are words.
  for_security=$("${manager}_security" $(printf '%s\n' "$pending" | cut -f 1)) || fail 'The updates cannot be listed'
  printf '%s\n' "$pending" | records pending
  printf '%s\n' "$for_security" | records security
  "${manager}_held" | records held
  record listed
}

# shellcheck disable=SC2086 # The names are words.
install() {
  "${manager}_download" $names || fail 'The updates cannot be downloaded'
  [ "$(date +%s)" -lt "$deadline" ] || fail "The step's timeout ran out before the installation"
  before=$(list_packages) || fail 'The packages cannot be listed'
  printf '%s\n' "$before" | records before
  record installing
  "${manager}_install" $names
  status=$?
  after=$(list_packages) || fail 'The packages cannot be listed after the installation'
  printf '%s\n' "$after" | records after
  [ "$status" = 0 ] || fail 'The updates were not all installed'
}

patch() {
  deadline=$(($(date +%s) + seconds))
  "${manager}_refresh" || fail 'The repositories cannot be read'
  "${manager}_prepare" || fail 'Nothing was installed'
  [ -z "$exclude" ] || "${manager}_exclude" || fail 'Nothing was installed'
  installed=$(list_packages | cut -f 2)
  for wanted in $only; do
    (for name in $installed; do matches "$name" "$wanted" && exit 0; done; exit 1) || record absent "$wanted"
  done
  choose installable || fail 'The updates cannot be listed'
  if [ "$names" ] && [ "$noop" ]; then
    # shellcheck disable=SC2086 # The names are words.
    plan=$("${manager}_plan" $names) || fail 'The updates cannot be installed'
    list_packages | records before
    printf '%s\n' "$plan" | records planned
  elif [ "$names" ]; then
    install
  fi
  pins='' dnf_excluded=''
  choose pending || fail 'The remaining updates cannot be listed'
  for name in $names; do record remaining "$name"; done
  for name in $("${manager}_held"); do
    if [ -z "$only" ] || matches "$name" "$only"; then record held "$name"; fi
  done
  record_reboot
  record 'done'
}

# The arguments are the command that reboots.
reboot_if_needed() {
  if record_reboot; then
    echo Rebooting
    exec "$@" 3>&-
  fi
}

main() {
  set -f
  export LC_ALL=C DEBIAN_FRONTEND=noninteractive APT_LISTCHANGES_FRONTEND=none UCF_FORCE_CONFFOLD=1
  exec 3>&1 1>&2
  if [ "${manager-}" ]; then
    true
  elif [ -s "${DPKG_ADMINDIR:-/var/lib/dpkg}/status" ] && command -v apt-get >/dev/null; then
    manager=apt
  elif command -v dnf >/dev/null; then
    manager=dnf
  else
    record unsupported
    exit 1
  fi
  "$@"
}
