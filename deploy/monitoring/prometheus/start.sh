#!/bin/sh
# /metrics needs a key, which Prometheus reads from a file but not from a variable.
set -efu
umask 077
for key in $TELETENSOR_API_KEY; do
  # The first of them, without its OWNER:. The series by owner and model need it to be an admin's.
  printf %s "${key#*:}" >"${TMPDIR:-/tmp}/teletensor-key"
  break
done
exec prometheus "$@"
