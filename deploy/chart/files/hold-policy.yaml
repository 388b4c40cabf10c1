# Keeps the rights that `grant` and `confine` gave in a terminating namespace, until no finalizer
# is left there. The chart and the binary both read this file.
#
# It cannot block a deletion by itself. A refusal sets NamespaceDeletionContentFailure, and after
# that it refuses only while NamespaceFinalizersRemaining says that something else blocks too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-corral-hold
  labels: {kube-corral/holds: grants}
spec:
  failurePolicy: Ignore
  # The defaults are spelt out, or a second server-side apply would conflict with the first.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: [rolebindings, roles]
        scope: Namespaced
  matchConditions:
    - name: made-by-grant-or-confine
      expression: >-
        has(oldObject.metadata.labels)
        && ['kube-corral/grant', 'kube-corral/install'].exists(key, key in oldObject.metadata.labels)
    # The namespace controller deletes whole collections. A revocation names its object.
    - name: deletes-a-collection
      expression: "!has(request.name) || request.name == ''"
    # Otherwise a finalizer on the object itself would count as a reason to keep it.
    - name: not-yet-deleted
      expression: "!has(oldObject.metadata.deletionTimestamp)"
  variables:
    - name: conditions
      expression: >-
        has(namespaceObject.status.conditions)
        ? namespaceObject.status.conditions.filter(c, c.status == 'True').map(c, c.type)
        : []
  validations:
    # While Pods remain, the controller deletes nothing else and may report no finalizers. Only a pass
    # that ended in a failure, such as this refusal, is known to have counted them all.
    - expression: >-
        namespaceObject.status.phase != 'Terminating'
        || ('NamespaceDeletionContentFailure' in variables.conditions
        && !('NamespaceFinalizersRemaining' in variables.conditions))
      reason: Forbidden
      message: >-
        kube-corral keeps this until the other finalizers in the namespace are gone, so that their
        controllers can remove them; to revoke it now, delete it by name
