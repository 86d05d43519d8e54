#!/bin/sh
exec irlink fuzz --replay "$(dirname "$0")"
