//! The hosts and names that the decisions on access know.

/// Hosts that only collect usage figures and crash reports. A host that also serves a product's API is not among them.
pub const TELEMETRY: &[&str] = &[
    "*.google-analytics.com",
    "analytics.google.com",
    "*.googletagmanager.com",
    "*.doubleclick.net",
    "play.googleapis.com",
    "firebaselogging-pa.googleapis.com",
    "*.ingest.sentry.io",
    "*.ingest.us.sentry.io",
    "*.ingest.de.sentry.io",
    "*.i.posthog.com",
    "api.segment.io",
    "cdn.segment.com",
    "api.mixpanel.com",
    "api-js.mixpanel.com",
    "api.amplitude.com",
    "api2.amplitude.com",
    "*.dataplane.rudderstack.com",
    "api.agnost.ai",
    "api.mcpcat.io",
    "*.gateway.scarf.sh",
    "static.scarf.sh",
    "notify.bugsnag.com",
    "sessions.bugsnag.com",
    "*.logs.datadoghq.com",
    "browser-intake-datadoghq.com",
    "bam.nr-data.net",
    "*.events.data.microsoft.com",
    "dc.services.visualstudio.com",
    "*.in.applicationinsights.azure.com",
    "telemetry.nextjs.org",
    "telemetry.vercel.com",
    "telemetry.astro.build",
    "stats.grafana.org",
    "checkpoint.prisma.io",
    "checkpoint-api.hashicorp.com",
    "sparrow.cloudflare.com",
    "api-gateway.umami.dev",
    "incoming.telemetry.mozilla.org",
];

/// Where programs look for a newer version of themselves as they start.
pub const UPDATE_CHECKS: &[&str] = &["registry.npmjs.org", "pypi.org"];

/// What a browser calls by itself as it starts. Other servers may need these hosts.
pub const BROWSER_BACKGROUND: &[&str] =
    &["*.google.com", "*.googleapis.com", "*.gstatic.com", "*.gvt1.com", "*.services.mozilla.com"];

/// The words by which a server's name says that it drives a browser.
pub const BROWSER_WORDS: &[&str] = &["browser", "chrome", "chromium", "firefox", "playwright", "puppeteer", "selenium"];

/// Where clouds hand out a machine's own credentials, beside the link-local addresses.
pub const METADATA_HOSTS: &[&str] = &["metadata.google.internal", "metadata.goog", "100.100.100.200", "fd00:ec2::254"];

/// Words that many servers and files have in their names, and that tie no file to a server.
pub const GENERIC_WORDS: &[&str] = &[
    "mcp",
    "server",
    "servers",
    "modelcontextprotocol",
    "ai",
    "agent",
    "cli",
    "tool",
    "tools",
    "app",
    "main",
    "index",
    "node",
    "python",
    "js",
    "mjs",
    "ts",
    "py",
    "json",
    "yaml",
    "yml",
    "toml",
    "conf",
    "config",
    "db",
];

/// Settings that several programs share, each with the words by which the names of those programs start.
pub const SHARED_SETTINGS: &[(&str, &[&str])] = &[
    ("kube", &["kube", "k8s", "helm", "flux", "argo", "istio", "openshift", "eks", "gke", "aks"]),
    ("aws", &["aws", "amazon", "s3", "bedrock", "dynamodb", "eks"]),
    ("gcloud", &["gcloud", "gcp", "bigquery", "gke"]),
    ("pgpass", &["postgres"]),
];

/// The folders under `~` in which programs keep a folder or a file of their own. The home itself comes last.
pub const SETTINGS_FOLDERS: &[&str] = &[".config", ".local/share", ".local/state", "Library/Application Support", ""];

/// Where programs are installed with settings of their own, which they look for as they start.
pub const PROGRAM_FOLDERS: &[&str] = &["/opt", "/nix", "/snap", "/var/lib", "/var/cache"];

pub const DATABASE_ENDINGS: &[&str] = &["db", "db3", "sqlite", "sqlite3", "duckdb"];

/// What marks the folder of a browser, or of an app that is built on one.
pub const SESSION_FILES: &[&str] = &["Cookies", "Local State", "Local Storage", "Login Data", "profiles.ini"];

/// Folders under `~` that are the user's, whatever a server calls itself.
pub const PERSONAL_FOLDERS: &[&str] = &[
    "desktop",
    "documents",
    "downloads",
    "pictures",
    "music",
    "videos",
    "movies",
    "public",
    "library",
    "mail",
    "dropbox",
    "code",
    "src",
    "projects",
    "work",
];

/// Runtimes probe these for all sorts of things, and a grant there would cover the sandbox's own files.
pub const SYSTEM_FOLDERS: &[&str] =
    &["/proc", "/sys", "/dev", "/etc", "/run", "/usr", "/bin", "/sbin", "/lib", "/lib64"];

/// Files and folders that a program does as well without.
pub const DISPENSABLE: &[&str] = &["__pycache__", ".cache", "cache", ".npm", "nssdb"];

/// What a runtime looks for in the folders around the program that it starts.
pub const MANIFESTS: &[&str] = &["package.json", "tsconfig.json", "pyproject.toml", "pyvenv.cfg", "uv.toml", "uv.lock"];

/// The last words of arguments that name a place, beside those that name a file.
pub const LOCATION_WORDS: &[&str] = &["root", "cwd", "workspace", "project", "repo", "repository"];
