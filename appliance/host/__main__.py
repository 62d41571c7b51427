from appliance.host.cli import main

main()
