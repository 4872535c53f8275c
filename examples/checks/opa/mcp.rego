# Decides on the calls to a ticket system, and on what it sends back. ../README.md says how to run it.
package mcp

default decision := {"allow": false, "message": "The ticket policy has no rule for this."}

most_tickets := 50

decision := on_call if input.type == "call"

# The user's answers to a tool's questions, and completions.
decision := {"allow": true} if {
	input.phase == "arguments"
	input.type != "call"
}

decision := on_result if input.phase == "results"

on_call := {"allow": true} if input.tool in {"read", "reply"}

on_call := {"allow": true} if {
	input.tool == "close"
	"support-lead" in input.caller.groups
}

on_call := {"allow": false, "message": "Only a support lead closes a ticket."} if {
	input.tool == "close"
	not "support-lead" in input.caller.groups
}

on_call := {"allow": true} if {
	input.tool == "search"
	has_small_limit
}

# A rewrite replaces all the arguments, so it starts from the caller's.
on_call := {"allow": true, "arguments": object.union(input.arguments, {"limit": most_tickets})} if {
	input.tool == "search"
	not has_small_limit
}

has_small_limit if {
	is_number(input.arguments.limit)
	input.arguments.limit >= 1
	input.arguments.limit <= most_tickets
}

on_result := {"allow": false, "message": "Only the legal team reads a ticket on legal hold."} if {
	mentions_legal_hold
	not "legal" in input.caller.groups
} else := {"allow": true}

# Any string counts: text, `structuredContent`, or an error's message and data.
mentions_legal_hold if {
	walk(input.result, [_, value])
	is_string(value)
	contains(lower(value), "legal hold")
}
