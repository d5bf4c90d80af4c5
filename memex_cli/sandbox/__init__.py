"""Where commands run: confined if the system allows it, and never outliving memex.

`sandbox` starts each `process` at the access that it was granted. `layout` says what it may see and
write, with `home` deciding for the home folder, and `bubblewrap` or `seatbelt` enforces that.
Commands start through the `supervisor`. As the first process of one long-lived sandbox it gives
them a shared loopback without needing root, and it ends them all when its socket to memex closes.
`ports` relays what `listeners` finds to the other loopbacks. `git_config` saves the changes to
git's config that `git_keys` allows, and `hints` tells the model what stood in a command's way.
"""
