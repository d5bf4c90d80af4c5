"""Feed other agents' recorded runs through memex's own policies, and measure the requests.

`arms` sets a policy up, with a stand-in for the `disk`, and `feeding` plays a recording to it.
`meter` prices each request, and `reach` judges it against the `needs` of the next step. `measuring`
and `comparison` pool the results.
"""
