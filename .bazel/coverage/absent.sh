#!/bin/sh
echo "This workspace has no coverage tools; see WORKSPACE." >&2
exit 1
