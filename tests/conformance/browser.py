#!/usr/bin/env python3
"""A user who signs in at once: it follows the issuer's redirect back to Toolweir."""

import sys
import urllib.request

urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).read()
