image: widgets.example/operator:1
hook: false
extraContainer: false
