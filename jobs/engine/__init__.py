"""The inside of a worker. Other apps use the top level of `jobs` instead.

`worker` runs the steps of a job: `scheduler`, `claiming`, `sending`, then `recording`. After a failure, `blame` updates
the `windows` and `retries` decides the job's next try. `sweeper`, `parking` and `leases` look after waiting and lost
jobs.
"""
