#!/bin/sh
# Renews Puppet's certificate, or refreshes its CA's chain and CRL. It runs on the node, so the key never leaves that.
set -eu
ca=$1 chain=$2 lists=$3 certificate=$4 key=$5

# replace FILE KIND ROUTE [CURL_OPTION...]: downloads ROUTE into FILE, which keeps its owner and its mode.
replace() {
  file=$1 kind=$2 route=$3
  shift 3
  pem=$(curl -fsS --noproxy '*' --cacert "$chain" -H 'Accept: text/plain' "$@" "${ca}puppet-ca/v1/$route")
  case $pem in *"-----BEGIN $kind-----"*) ;; *) echo "$ca gave no $kind in PEM form" >&2 && exit 1 ;; esac
  [ ! -e "$file" ] || cp -p "$file" "$file.new"
  printf '%s\n' "$pem" >"$file.new"
  mv "$file.new" "$file"
}

renew() { replace "$certificate" CERTIFICATE certificate_renewal -X POST --cert "$certificate" --key "$key"; }

refresh() {
  replace "$lists" 'X509 CRL' certificate_revocation_list/ca
  replace "$chain" CERTIFICATE certificate/ca
}
