"""An example for each schema that wants one, by the schema's name in the document."""

from notifykit.core.api.fields import Fields

JOB_ID = "01a2f6c4-8d00-7b3e-9c41-5e0d7a2b6f18"
TIME = "2027-01-05T10:00:00.000Z"
EMAIL = {
    "from": "Shop <orders@shop.example>",
    "to": "ada@example.com",
    "subject": "Your order has shipped",
    "html": "<p>It arrives on Friday.</p>",
}
WEBHOOK = {"url": "https://partner.example/hooks", "payload": {"event": "order.paid", "order": 1042}}
RECEIPT = {"jobId": JOB_ID, "status": "pending", "type": "email", "createdAt": TIME}

EXAMPLES: dict[str, Fields] = {
    "EmailRequest": EMAIL,
    "WebhookRequest": WEBHOOK,
    "BatchRequest": {"notifications": [{"type": "email", **EMAIL}, {"type": "webhook", **WEBHOOK}]},
    "Receipt": RECEIPT,
    "Receipts": {"jobs": [RECEIPT]},
    "BulkRetryRequest": {"since": "2027-01-05T00:00:00Z", "type": "webhook", "dryRun": True},
    "ChangedJob": {"jobId": JOB_ID, "status": "pending", "message": "The job will be tried again"},
    "NewPauseRequest": {"campaign": "winter-sale", "reason": "The prices are wrong"},
    "Campaign": {
        "name": "winter-sale",
        "counts": {"pending": 120, "processing": 8, "completed": 870, "failed": 2, "cancelled": 0},
        "createdAt": TIME,
    },
    "SettingsRequest": {"contentRetentionDays": 7},
    "Usage": {"plan": "free", "used": 42, "limit": 100, "periodEnd": TIME},
    "Health": {"status": "ok", "database": "up", "broker": "up", "workers": 2},
    "SendGridRequest": {"apiKey": "SG.your-key"},
    "ResendRequest": {"apiKey": "re_your_key"},
    "PostmarkRequest": {"apiKey": "your-server-token", "accountToken": "your-account-token"},
    "SmtpRequest": {"host": "smtp.shop.example", "port": 587, "username": "orders", "password": "your-password"},
    "OrderRequest": {"order": ["RESEND", "SENDGRID"]},
    "TemplateRequest": {"subject": "Welcome, {{ name }}", "html": "<p>Hello, {{ name }}.</p>"},
    "TemplatePreviewRequest": {"variables": {"name": "Ada"}},
    "SenderRequest": {"from": "Shop <orders@shop.example>"},
    "DomainRequest": {"domain": "news.shop.example"},
    "SuppressionRequest": {"email": "kim@example.com", "reason": "unsubscribe"},
    "Suppression": {
        "channel": "email",
        "address": "kim@example.com",
        "email": "kim@example.com",
        "reason": "unsubscribe",
        "createdAt": TIME,
    },
    "AddressRequest": {"email": "ada@example.com"},
    "NewEndpointRequest": {"url": "https://partner.example/hooks", "eventTypes": ["order.*"], "consumer": "shop-17"},
    "EndpointChangeRequest": {"enabled": False},
    "ReplayRequest": {"since": "2027-01-05T00:00:00Z"},
    "EventRequest": {"type": "order.paid", "data": {"order": 1042}, "consumer": "shop-17"},
    "RotationRequest": {"immediately": False},
}
