#!/bin/sh
# Serves one request from a Thenward server. Standard input has a verb and its fields, a line each, escaped for
# printf's %b. The fields are data, and are never evaluated. The script prints "ready" first, so that a failure of sudo
# or of the connection is not taken for its own.
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin:/opt/puppetlabs/bin:/opt/chef/bin:/opt/cinc/bin
umask 022

# Reads the next field into "line", still escaped.
raw() { IFS= read -r line || exit 70; }

# Reads the next field into "line", and unescapes it. The x protects trailing newlines.
field() {
  raw
  case $line in *\\*) line=$(printf '%bx' "$line") && line=${line%x} ;; esac
}

# Creates the request's folder for its owner alone, and changes into it.
enter() {
  umask 077
  mkdir -p "$path" && cd "$path" || exit
}

# Claims the job. This succeeds for one caller only, ever.
claim() {
  set -C
  { true >claimed; } 2>/dev/null
  set -- $?
  set +C
  [ "$1" = 0 ] && sync claimed . ..
}

# Writes the escaped "line" to the file "name", unless the job has started and so has its files.
put_file() {
  [ -e "$path/claimed" ] || (umask 077 && mkdir -p "${name%/*}" && printf %b "$line" >"$name" && chmod 700 "$name")
}

# Becomes the program. Its variables are set only here, since they may have the names of this script's own.
become() {
  set -- "$(command -v timeout)" -s "$signal" -k 10 "$seconds" "$@"
  set -f
  IFS='
'
  for _entry in $variables; do
    _entry=$(printf '%bx' "$_entry") && export "${_entry%x}"
  done
  cd / && exec "$@"
}

# Starts the program under a detached subshell, which holds the lock for as long as it lives.
launch() {
  command -v "$1" >/dev/null || { echo missing >ending && return; }
  (
    umask 022
    { printf %b "$input"; } 9>&- | (become "$@") >out 2>err 9>&- &
    echo $! >pid
    wait $!
    echo $? 1<>ending
    [ -z "$files" ] || rm -rf "$files"
  ) </dev/null >/dev/null 2>&1 &
}

# send FILE FROM MIB: prints the file from byte FROM, up to its first MIB MiB, and sets "size" to where that ends.
send() {
  size=$2
  [ -s "$1" ] && size=$(wc -c <"$1")
  [ "$size" -le $(($3 << 20)) ] || size=$(($3 << 20))
  [ "$size" -gt "$2" ] || return 0
  printf '%s ' "$1"
  head -c "$size" "$1" | tail -c "+$(($2 + 1))" | base64 -w0
  echo
}

# Prints the program's output until the lock is released, and then its exit status.
follow() {
  out=0 err=0 ended=
  until [ "$ended" ]; do
    flock -s -w 0.5 lock true && ended=yes
    # A task's result is read up to 16 MiB, and one that is larger must be seen to be so.
    send out "$out" 17 && out=$size
    send err "$err" 2 && err=$size
  done
  status=lost
  [ ! -s ending ] || read -r status <ending
  echo "exit $status"
}

# Starts the program unless the job is already claimed, and follows it either way.
run() {
  field && seconds=$line
  field && signal=$line
  input='' variables='' files='' unwritten=''
  while field && [ "$line" != end ]; do
    case $line in
      argument) field && set -- "$@" "$line" ;;
      variable) raw && variables="$variables
$line" ;;
      input) raw && input=$line ;;
      files) field && files=$line ;;
      file) field && name=$line && raw && { put_file || unwritten=yes; } ;;
    esac
  done
  [ -z "$unwritten" ] || { echo "Cannot write to $files. Its disk may be full" >&2 && exit 1; }
  for program in flock timeout base64; do
    command -v "$program" >/dev/null || { echo "It has no $program" >&2 && exit 1; }
  done
  enter
  exec 9>>lock
  # The exit status later overwrites this word in place, which works even if the disk is full by then.
  flock -n 9 && { [ -e claimed ] || echo lost >ending; } && claim && launch "$@"
  exec 9>&-
  [ -e claimed ] || { echo "Cannot write to $path. Its disk may be full" >&2 && exit 1; }
  echo started
  follow
}

# copy_unless_older FROM TO: replaces TO in one step, unless FROM is missing or TO is newer. TO keeps its owner and
# mode, and gets those of FROM if it is new.
copy_unless_older() {
  [ -f "$1" ] && [ -z "$(find "$2" -newer "$1" 2>/dev/null)" ] || return 0
  model=$1
  [ ! -f "$2" ] || model=$2
  # The draft is in a private folder, so that nobody can read it before it has its mode.
  drafts=$(mktemp -d "$2.XXXXXX") || return
  cp -p "$model" "$drafts/draft" && cat "$1" >"$drafts/draft" && mv -f "$drafts/draft" "$2"
  set -- $?
  rm -rf "$drafts"
  return "$1"
}

field && verb=$line
field && path=$line
echo ready
case $verb in
  run) run ;;
  try)
    run
    rm -rf "$path" ${files:+"$files"}
    ;;
  stop) field && cd "$path" && ! flock -n -s lock true && kill -s "$line" "$(cat pid)" ;;
  started) [ -e "$path/claimed" ] ;;
  # Declining fails if the job has already started.
  decline) enter && { { claim && echo declined >ending; } || grep -qs declined ending; } ;;
  note) enter && field && cat "$line" >boot ;;
  read) [ -e "$path" ] && head -c 134217728 "$path" ;;
  write) raw && mkdir -p "${path%/*}" && printf %b "$line" >"$path" ;;
  copy) field && copy_unless_older "$path" "$line" ;;
  remove) rm "$path" ;;
  tidy)
    enter
    while field && [ "$line" != end ]; do find "$line" -type f ! -name claimed ! -name ending ! -name lock -delete; done
    find . -mindepth 2 -maxdepth 2 -mtime +30 -exec rm -rf {} +
    ;;
  survey)
    for program in puppet facter chef-client cinc-client; do command -v "$program" || echo; done
    if [ -d /run/systemd/system ]; then echo systemd; else echo; fi
    nproc
    uname -snrm
    cat /etc/os-release 2>/dev/null || true
    ;;
esac
