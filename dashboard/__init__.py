"""The tenants' pages. They call the same functions as the API, and their HTML is in templates/dashboard/.

`views` has a module for each section of the sidebar, and `accounts` has signing in and choosing a tenant. `access`
decides who may see a page, and `submissions` makes every form act once. `forms`, `destinations`, `previews`, `progress`
and `templatetags` serve several pages.
"""
