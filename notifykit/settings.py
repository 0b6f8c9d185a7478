"""Django's settings. docs/settings.md describes the ones that an operator can change."""

from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any

import django_stubs_ext

from notifykit import databases, environment, openapi, redis_urls

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Job] run.

env = ENV = environment.Environment()  # Provider adapters read their own URLs with it.

# What the operator sets

DATA_DIR = env.read("NOTIFYKIT_DATA_DIR", environment.absolute_path, Path("notifykit-data").absolute())
KEYS_FILE = DATA_DIR / "keys.env"
env.set_defaults(environment.read_env_file(KEYS_FILE))
SECRET_KEY = env.read("NOTIFYKIT_SECRET_KEY", environment.secret_key, "")
ENCRYPTION_KEYS: list[bytes] = env.read("NOTIFYKIT_ENCRYPTION_KEYS", environment.encryption_keys, [])

CONFIGURED_URL = env.read("NOTIFYKIT_URL", environment.public_url, "")
LOOPBACK = [ip_network("127.0.0.0/8"), ip_network("::1")]
TRUSTED_PROXIES = env.read("NOTIFYKIT_TRUSTED_PROXIES", environment.networks, LOOPBACK)
ALLOWED_NETWORKS: list[IPv4Network | IPv6Network] = env.read("NOTIFYKIT_ALLOWED_NETWORKS", environment.networks, [])
OUTBOUND_PROXY: environment.Proxy | None = env.read("NOTIFYKIT_OUTBOUND_PROXY", environment.proxy_url, None)
DNS_SERVER: tuple[str, int] | None = env.read("NOTIFYKIT_DNS_SERVER", environment.dns_server, None)

SMTP_PORT: int | None = env.read("NOTIFYKIT_SMTP_PORT", environment.port, None)
env.read_together("NOTIFYKIT_SMTP_CERT_FILE", "NOTIFYKIT_SMTP_KEY_FILE")
SMTP_CERT_FILE: Path | None = env.read("NOTIFYKIT_SMTP_CERT_FILE", environment.absolute_path, None)
SMTP_KEY_FILE: Path | None = env.read("NOTIFYKIT_SMTP_KEY_FILE", environment.absolute_path, None)

RETRY_BASE_SECONDS = env.read("NOTIFYKIT_RETRY_BASE_SECONDS", environment.seconds, 120.0)
HOLD_HOURS = env.read("NOTIFYKIT_HOLD_HOURS", environment.hours, 72.0)
SEND_TIMEOUT_SECONDS = env.read("NOTIFYKIT_SEND_TIMEOUT_SECONDS", environment.seconds, 30.0)
LEASE_SECONDS = env.read("NOTIFYKIT_LEASE_SECONDS", environment.seconds, 30.0)
SLACK_WEBHOOK_URL = env.read("NOTIFYKIT_SLACK_WEBHOOK_URL", environment.http_url, "")
METRICS_TOKEN = env.read("NOTIFYKIT_METRICS_TOKEN", environment.bearer_token, "")
LOG_FORMAT = env.read("NOTIFYKIT_LOG_FORMAT", environment.one_of("text", "json"), "text")
LOG_LEVEL = env.read("NOTIFYKIT_LOG_LEVEL", environment.one_of("debug", "info", "warning", "error"), "info").upper()

PAYSTACK_URL = env.read("NOTIFYKIT_PAYSTACK_URL", environment.http_url, "https://api.paystack.co").rstrip("/")
env.read_together("NOTIFYKIT_PAYSTACK_SECRET_KEY", "NOTIFYKIT_PAYSTACK_PLANS")
PAYSTACK_SECRET_KEY = env.read("NOTIFYKIT_PAYSTACK_SECRET_KEY", environment.paystack_key, "")
PAYSTACK_PLANS: dict[str, str] = env.read("NOTIFYKIT_PAYSTACK_PLANS", environment.products, {})
POLAR_URL = env.read("NOTIFYKIT_POLAR_URL", environment.http_url, "https://api.polar.sh").rstrip("/")
POLAR_VERSION = env.read("NOTIFYKIT_POLAR_VERSION", environment.polar_version, "2026-10")
POLAR_TOKEN, _ = env.read_together("NOTIFYKIT_POLAR_TOKEN", "NOTIFYKIT_POLAR_PRODUCTS")
POLAR_PRODUCTS: dict[str, str] = env.read("NOTIFYKIT_POLAR_PRODUCTS", environment.products, {})
POLAR_WEBHOOK_SECRET = env.read("NOTIFYKIT_POLAR_WEBHOOK_SECRET", str, "")

SIGNUP_OPEN = env.read("NOTIFYKIT_SIGNUP", environment.one_of("open", "closed"), "closed") == "open"
GITHUB_CLIENT_ID, GITHUB_CLIENT_SECRET = env.read_together(
    "NOTIFYKIT_GITHUB_CLIENT_ID", "NOTIFYKIT_GITHUB_CLIENT_SECRET"
)
GITHUB_ENTERPRISE_URL = env.read("NOTIFYKIT_GITHUB_URL", environment.public_url, "")

REDIS_URL = env.read("REDIS_URL", redis_urls.validate, "")
DATABASES = {
    "default": env.read(
        "DATABASE_URL",
        partial(databases.postgresql, lease_seconds=LEASE_SECONDS),
        databases.sqlite(DATA_DIR / "notifykit.sqlite3"),
    )
}

# Apps

OWN_APPS = [
    "notifykit.core",
    "tenants",
    "jobs",
    "operations",
    "recipients",
    "content",
    "providers",
    "emails",
    "webhooks",
    "sms",
    "push",
    "chat",
    "feed",
    "billing",
    "campaigns",
    "workflows",
    "configuration",
    "dashboard",
    "portal",
    "ops",
]
INSTALLED_APPS = [
    "ops.console.apps.ConsoleConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    *OWN_APPS,
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    *(["allauth.socialaccount.providers.github"] if GITHUB_CLIENT_ID else []),
    "django_htmx",
    "drf_spectacular_sidecar",  # The files of the page at /docs.
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
# Only the preference page and /me activate a language. There is no LocaleMiddleware, so all else stays in English.
LANGUAGES = [
    *(("en", "English"), ("fr", "French"), ("de", "German")),
    *(("es", "Spanish"), ("pt", "Portuguese"), ("pl", "Polish")),
]
LOCALE_PATHS = [Path(__file__).resolve().parent / "locale"]

REDIS_PREFIX = "notifykit:"
REDIS_TIMEOUT_SECONDS = 0.25
CACHES: dict[str, dict[str, Any]] = {
    # allauth counts guesses here. In the database, the count is one for all processes and outlasts a Redis outage.
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "tenants_cacheentry",
        "KEY_FUNCTION": "tenants.sessions.cache_key",
        "OPTIONS": {"MAX_ENTRIES": 1_000_000},
    },
}

# HTTP

DEBUG = False
ROOT_URLCONF = "notifykit.urls"
WSGI_APPLICATION = "notifykit.wsgi.application"
MIDDLEWARE = [
    "notifykit.core.logging.assign_request_id",
    "notifykit.core.middleware.set_content_length",
    "notifykit.core.middleware.allow_any_origin",
    "notifykit.core.middleware.apply_proxy_headers",
    "notifykit.core.middleware.require_public_address",
    "tenants.bodies.BodyLimitMiddleware",
    "notifykit.core.middleware.serve_api_directly",  # Only pages reach the middleware below.
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.submissions.ActOnceMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "csp.middleware.CSPMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.middleware.use_browser_time_zone",
    "allauth.account.middleware.AccountMiddleware",
]

# `start` and `web` complete these two once they know where they listen.
PUBLIC_URL = CONFIGURED_URL or "http://127.0.0.1:8000"
ALLOWED_HOSTS = [*environment.LOCAL_NAMES, environment.host_of(PUBLIC_URL)]

SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = CONFIGURED_URL.startswith("https://")
SECURE_HSTS_SECONDS = 365 * 86_400 if SESSION_COOKIE_SECURE else 0
CSRF_TRUSTED_ORIGINS = [CONFIGURED_URL] if CONFIGURED_URL else []
# Browsers share cookies between the ports of a host, so Django's usual names would clash with another local site's.
SESSION_COOKIE_NAME = "notifykit_session"
CSRF_COOKIE_NAME = "notifykit_csrf"
SILENCED_SYSTEM_CHECKS = [
    *("security.W005", "security.W021"),  # HSTS for subdomains and preloading would bind hosts that are not ours.
    "security.W008",  # `require_public_address` redirects to HTTPS, and spares localhost.
    "security.W009",  # Wants 50 characters. 256 random bits take 44, and a short key stops the start.
]

MAX_REQUEST_BYTES = 20 * 1024 * 1024
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 1500  # A subscriber's page has a menu for each of 200 topics on each channel.

REST_FRAMEWORK = {
    "DEFAULT_RENDERER_CLASSES": ["notifykit.core.api.envelope.EnvelopeRenderer"],
    "DEFAULT_PARSER_CLASSES": ["notifykit.core.api.parsing.JsonParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "notifykit.core.api.envelope.AlwaysJson",
    "EXCEPTION_HANDLER": "notifykit.core.api.envelope.handle_exception",
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_SCHEMA_CLASS": "notifykit.core.api.openapi.ViewSchema",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = openapi.SETTINGS

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [Path(__file__).resolve().parent.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["dashboard.templatetags.ui"],  # Nearly every page uses these tags.
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "dashboard.forms.Renderer"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": ["'self'"] for kind in ("default", "script", "style", "connect", "frame")},
        "img-src": ["'self'", "data:"],
        # Browsers apply it to the redirect that follows a form, and signing in with GitHub is one.
        "form-action": ["'self'", *([GITHUB_ENTERPRISE_URL or "https://github.com"] if GITHUB_CLIENT_ID else [])],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # Serves files from where they are installed, so nobody has to run collectstatic.

EMAIL_BACKEND = "emails.platform.EmailBackend"

# Accounts

LOGIN_URL = LOGOUT_REDIRECT_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
SESSION_ENGINE = "tenants.sessions"
SESSION_SERIALIZER = "tenants.sessions.EncryptingSerializer"
ACCOUNT_ADAPTER = "dashboard.accounts.adapters.AccountAdapter"
ACCOUNT_FORMS = {"signup": "dashboard.accounts.forms.SignupForm"}
ACCOUNT_EMAIL_VERIFICATION = "mandatory"
ACCOUNT_EMAIL_VERIFICATION_BY_CODE_ENABLED = ACCOUNT_PASSWORD_RESET_BY_CODE_ENABLED = True
ACCOUNT_EMAIL_VERIFICATION_SUPPORTS_RESEND = True
SIGN_IN_CODE_SECONDS = 15 * 60
ACCOUNT_EMAIL_VERIFICATION_BY_CODE_TIMEOUT = ACCOUNT_PASSWORD_RESET_BY_CODE_TIMEOUT = SIGN_IN_CODE_SECONDS
ACCOUNT_CHANGE_EMAIL = ACCOUNT_REAUTHENTICATION_REQUIRED = ACCOUNT_EMAIL_NOTIFICATIONS = True
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = "NotifyKit: "
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {"invite": "30/h/user"}
MFA_ADAPTER = "dashboard.accounts.two_factor.Adapter"
MFA_TOTP_ISSUER = "NotifyKit"
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODES_SHOW_ONCE = True
SOCIALACCOUNT_ADAPTER = "dashboard.accounts.adapters.GitHubAdapter"
SOCIALACCOUNT_PROVIDERS: dict[str, dict[str, Any]] = {}
if GITHUB_CLIENT_ID:
    SOCIALACCOUNT_PROVIDERS["github"] = {
        "APP": {"client_id": GITHUB_CLIENT_ID, "secret": GITHUB_CLIENT_SECRET},
        "SCOPE": ["user:email"],
        **({"GITHUB_URL": GITHUB_ENTERPRISE_URL} if GITHUB_ENTERPRISE_URL else {}),
    }
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
AUTH_USER_MODEL = "tenants.User"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.Argon2PasswordHasher"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

# Logs

OWN_LOGGERS = [app.partition(".")[0] for app in OWN_APPS]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"text": {"()": "notifykit.core.logging.Lines"}, "json": {"()": "notifykit.core.logging.Json"}},
    # An outage is logged once, not for each request that it fails.
    "filters": {
        "no_503": {
            "()": "django.utils.log.CallbackFilter",
            "callback": lambda record: getattr(record, "status_code", None) != 503,
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT, "level": LOG_LEVEL}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},  # Below that, libraries log what they send.
    "loggers": {
        **{name: {"level": LOG_LEVEL} for name in OWN_LOGGERS},
        "django": {"handlers": [], "level": "ERROR"},  # Its warnings are one line for each 4xx.
        "django.request": {"filters": ["no_503"]},
        "mail.log": {"level": "ERROR"},  # aiosmtpd. Its warnings are one line for each login or bad command.
        "urllib3": {"level": "ERROR"},  # Its warnings quote the URL, and Slack's is a secret.
    },
}
