from django.db import migrations

# A job's size is that of its body, and the inbox holds a second copy.
JOBS = """
INSERT INTO tenants_sandboxjob (job_id, tenant_id, size)
SELECT id, tenant_id, 2 * size + 500 FROM jobs_job
WHERE test AND tenant_id IN (SELECT id FROM tenants_tenant WHERE NOT is_platform)
"""
TOTALS = """
INSERT INTO tenants_sandboxusage (tenant_id, jobs, size)
SELECT tenant_id, COUNT(*), SUM(size) FROM tenants_sandboxjob GROUP BY tenant_id
"""


class Migration(migrations.Migration):
    dependencies = [("tenants", "0002_sandbox"), ("jobs", "0001_initial")]

    operations = [
        migrations.RunSQL(JOBS, "DELETE FROM tenants_sandboxjob"),
        migrations.RunSQL(TOTALS, "DELETE FROM tenants_sandboxusage"),
    ]
