# A policy that uses most features, for the upstreams kb, orders and tickets.
# The gateway applies it when you save it. docs/policy.md is the reference, and checks/ has examples of checks.
version: 1

# A request needs an allow and no deny, wherever they stand. Patterns are `upstream/name`, with the
# upstream's own name for the thing; `*` matches any run of characters.
rules:
  - name: staff-use-the-knowledge-base
    who: { groups: [support, engineering] }
    allow:
      tools: [kb/searchKnowledgeBase, kb/askWithRag, kb/getKnowledgeBaseStats, kb/*_memory, kb/web_search]
      resources: ["kb/docs://*"]
      prompts: [kb/*]
      asks: [kb/elicitation]          # the upstream may put questions to these callers

  - name: search-within-the-tenant
    who: { scopes: [kb:read] }        # an OAuth caller without the scope is asked to get it
    allow: { tools: [kb/doc_search, kb/keyword_search] }
    when: args.kbIds.all(id, id in ["public", caller.tenant])
    message: Set kbIds to "public", your own tenant, or both.

  - name: support-works-on-orders
    who: { groups: [support] }
    allow: { tools: [orders/*, tickets/*] }

  - name: search-v2-trial
    who: { groups: [engineering], percent: 10 }   # always the same tenth
    allow: { tools: [orders/search_v2] }

  - name: no-deleting
    deny: { tools: ["*/delete_*"] }

  - name: no-exports
    deny: { tools: [orders/export] }
    shadow: true                      # the audit log shows whom it would stop

tools:
  - match: [kb/*_memory]
    set: { userId: caller.subject }   # the model neither sees this argument nor chooses it

  - match: [orders/refund]
    approval: { when: args.amount > 500, by: { groups: [finance] }, ttl: 15m, wait: 20s }
    idempotency: { key: args.refundId, ttl: 24h }
    timeout: 10s

  - match: [orders/search]
    rename: find_orders
    description: Find orders by customer or date.
    deprecated: Use search_v2.

  - match: ["*/*"]
    arguments: strict                 # an argument that the tool doesn't declare is refused
    max_result: 256KiB

limits:
  - name: per-caller
    rate: 600/min
    burst: 60
    concurrent: 16

  - name: refunds-per-order
    tools: [orders/refund]
    per: [tenant, args.orderId]
    rate: 3/d

redact:
  - name: results-keep-no-secrets
    in: [results]
    detect: [secrets, cards]
    keys: [salary]
    patterns: { employee_id: 'EMP-\d{6}' }
    action: mask

# A web page can give the model orders, so for half an hour a person reads what it sends out.
flows:
  - name: replies-after-the-web
    after: [kb/web_search]
    then: [tickets/reply]
    for: 30m
    approval: { by: { groups: [support-lead] } }

# If an edit fails one of these, the gateway keeps the policy it has.
tests:
  - name: support searches the knowledge base
    caller: &sam { subject: sam, groups: [support] }
    call: kb/searchKnowledgeBase
    expect: allow
  - name: not even support deletes
    caller: *sam
    call: orders/delete_order
    expect: deny
    rule: no-deleting
  - name: a large refund waits for finance
    caller: *sam
    call: orders/refund
    args: { orderId: A1, refundId: R1, amount: 900 }
    expect: approval
  - name: a reply after a web search waits for a lead
    caller: *sam
    after: [kb/web_search]
    call: tickets/reply
    expect: approval
