#!/bin/sh
# Runs the malloc counter under ThreadSanitizer, and then with a planted race, which must be reported.
set -eu
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
gcc -fsanitize=thread -g -O1 -fno-builtin tests/programs/counter_threads.c -o "$folder/threads" -pthread -ldl
# The sanitizer cannot start where the kernel randomises addresses widely.
setarch -R "$folder/threads"
setarch -R "$folder/threads" race 2>&1 | grep -q 'data race'
echo "ThreadSanitizer found no race in the counter, and found the planted one."
