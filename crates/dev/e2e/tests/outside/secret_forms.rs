//! Secrets are withheld in the forms that config files use, and the same words in code and documentation pass.

use toolweir_e2e::{assert_has, assert_lacks};

use crate::secrets::{content, giving};
use crate::*;

/// `%` stands for the secret.
const PASSWORD_FORMS: &[&str] = &[
    "DB_PASSWORD=%\n",
    "export PGPASSWORD='%'\n",
    "database:\n  password: %\n  port: 5432\n",
    "database:\r\n  password: \"%\" # rotated\r\n",
    "    environment:\n      MYSQL_ROOT_PASSWORD: %\n",
    "    environment:\n      - POSTGRES_PASSWORD=%\n",
    "    environment:\n      - \"REDIS_PASSWORD=%\"\n",
    "env:\n  - name: DB_PASSWORD\n    value: %\n",
    "password: |\n  %\n",
    "{\"db\": {\"user\": \"ada\", \"password\": \"%\"}}",
    "{\"text\":\"{\\\"adminPassword\\\":\\\"%\\\"}\"}",
    "[{\"name\": \"DB_PASSWORD\", \"value\": \"%\"}]",
    "[database]\npassword = \"%\"\n",
    "[client]\nuser = root\npassword = %\n",
    "[client]\npassword=%\n",
    "spring.datasource.password=%\n",
    "db_password = \"%\"\n",
    "variable \"db_password\" {\n  type    = string\n  default = \"%\"\n}\n",
    "<server><id>a</id><password>%</password></server>",
    "<add key=\"DbPassword\" value=\"%\" />",
    "<user username=\"ada\" password=\"%\" roles=\"admin\"/>",
    "<key>Password</key>\n<string>%</string>",
    "\"Default\": \"Server=db;User Id=sa;Password=%;Encrypt=true\"",
    "Driver={ODBC};Uid=ada;Pwd=%;",
    "host=db user=ada password=% dbname=shop",
    "jdbc:mysql://db:3306/shop?user=ada&password=%&ssl=true",
    "redis://:%@cache:6379/0",
    "DSN=ada:%@tcp(db:3306)/shop",
    "machine api.shop.test\n  login ada\n  password %\n",
    "machine api.shop.test login ada password %\n",
    "db.internal:5432:shop:ada:%\n",
    "*:*:*:ada:%\n",
    "requirepass %\n",
    "ENV DB_PASSWORD %\n",
    "DB=${DB_PASSWORD:-%}\n",
    "define('DB_PASSWORD', '%');",
    "'password' => '%',",
    "CREATE USER ada WITH PASSWORD '%';",
    "mysql --password=% shop",
    "curl -u ada:% https://shop.test/",
    "apiVersion: v1\nstringData:\n  anything: %\nkind: Secret\n",
    "@@ -1 +1 @@\n+smtp_password: %\n",
    "# Shop\ndb.internal:7001:shop:ada:%\n",
    "[smtp]\n\tpassword = %\n",
    "<password encrypted=\"false\">%</password>",
    "mysql -u ada -p% shop",
    "config/app.yml:12:  password: %\n",
    "@@ -0,0 +1,2 @@\n+  - name: DB_PASSWORD\n+    value: %\n",
    "@@ -1,3 +1,3 @@\n <password>\n-  %\n+  ${env.DB}\n </password>\n",
    "@@ -1,3 +1,4 @@\n kind: Secret\n stringData:\n+  a: 1\n   shop: %\n",
    "[{'key': 'smtp_password', 'value': '%'}]",
    "passwords:\n  ada: %\n",
    "fastcgi_param DB_PASSWORD %;\n",
    "name,password\nada,%\n",
    "id,\"name\",\"Password\",mail\r\n1,\"Lovelace, Ada\",\"%\",ada@shop.test\r\n",
    "name\tpassword\turl\nbob\t\tnone\nada\t%\tshop.test\n",
    "name;password\nada;%",
    "     1\tname,password\n     2\tada,%\n",
    " id | password \n----+----------\n  1 | %\n(1 row)\n",
    "+----+----------+\n| id | password |\n+----+----------+\n| 1 | % |\n",
    "INSERT INTO users (name, password) VALUES ('bob', NULL), ('ada', '%');",
    "mysql -p% shop",
    "/usr/bin/mysqldump -h db \\\n  -p'%' shop",
    "docker login -u ada -p % registry.shop.test",
    "redis-cli -h cache -a % ping",
    "sqlcmd -U sa -P '%'",
    "keytool -list -storepass %",
    "openssl rsa -passin pass:% -in a.pem",
    "ALTER USER ada IDENTIFIED WITH caching_sha2_password BY '%';",
    "smtp_pass: %\n",
    "mail:\n  pw: %\n",
    "user ada on >% ~* +@all\n",
    "ACL SETUSER ada +@read on '>%'",
    "sqlplus -S ada/%@shop",
    "sqlplus ada/%",
    "RUN echo 'root:%' | sudo chpasswd\n",
    "chpasswd <<< \"ada:%\"",
    "chpasswd <<EOF\nada:%\nEOF\nimage:latest\n",
    "chpasswd:\n  expire: false\n  list: |\n    root:%\n",
    "\"adminPassword\": {\n  \"value\": \"%\"\n}",
];

const TOKEN_FORMS: &[&str] = &[
    "api_key: %\n",
    "{\"clientSecret\": \"%\"}",
    "//registry.shop.test/:_authToken=%\n",
    "npmAuthToken: %\n",
    "[registry]\ntoken = \"%\"\n",
    "users:\n- name: ada\n  user:\n    token: %\n",
    "STRIPE_KEY=%\n",
    "API_KEY_PROD=%\n",
    "Authorization: Bearer %\r\n",
    "curl -H \"Authorization: Token %\" https://shop.test/",
    "{\"headers\": {\"X-Api-Key\": \"%\"}}",
    "AccountName=shop;AccountKey=%;EndpointSuffix=core",
    "https://api.shop.test/v1?api_key=%&page=2",
    "const API_KEY: &str = \"%\";",
    "client = Client(api_key=\"%\")",
    "[Interface]\nPrivateKey = %\n",
    "secret_key_base: %\n",
    "TOKEN_GITHUB=%\n",
    "api_keys:\r\n  - unused\r\n  # Ada's\r\n  - \"%\" # new\r\n",
    "auth:\n  tokens:\n  - %\n  issuer: Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\n",
    "secrets:\n  id: Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\n  maps: %\n",
    "api_key: [unused, %]\n",
    "{\"apiKeys\": [\n  \"unused\",\n  \"%\"\n]}",
    "{\"api_keys\": {\"maps\": \"%\"}}",
    "[api_keys]\nmaps = \"%\"\n[build]\ncommit = \"Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\"\n",
    "APP_KEYS=%\n",
    "<machineKey decryptionKey=\"%\"/>",
    "proxy_set_header X-Api-Key \"%\";\n",
    "\"args\": [\"--api-key\", \"%\"]",
    "url = https://%@git.shop.test/shop.git\n",
    "key = %\n",
    "export KEY=%\n",
    "[client.admin]\n\tkey = %\n",
    "maps:\n  key: %\n",
    "[twitter]\nconsumer_key = \"%\"\n",
    "{\"Jwt\": {\"Issuer\": \"shop\", \"Key\": \"%\"}}",
    "{\"stripe\": {\"key\": \"%\"}}",
    "<add key=\"Jwt:Key\" value=\"%\"/>",
    "User name,Access key ID,Secret access key\nada,1,%\n",
    "name,value\napi_key,%\n",
    "<Jwt>\n  <Issuer>shop</Issuer>\n  <Audience/>\n  <Key>%</Key>\n</Jwt>",
    "https://maps.shop.test/v1?key=%&zoom=2",
];

const LOOKALIKES: &[&str] = &[
    "password = get_password(user2)\nself.password = password\ntoken = tokens[0]\nsecret = base64.b64decode(raw)\n",
    "def connect(password: str, api_key: Optional[str] = None, token=token2):\n    password: bytes\n",
    "interface Login {\n  password: string;\n  apiKey: ApiKey2;\n}\nconnect({ password: config.db2.password, token })",
    "{\"password\": \"Password\", \"forgotPassword\": \"Forgot it?\", \"newPassword\": \"Enter a new password\"}",
    "password: ${DB_PASSWORD}\ntoken: ${{ secrets.TOKEN }}\napi_key: \"{{ vault_key }}\"\nsecret: !secret db2\nDB_PASSWORD=$PASSWORD2\n",
    "DB_PASSWORD=\nAPI_KEY=\"\"\nPASSWORD_FILE=/run/secrets/db1\nPRIVATE_KEY=./keys/id_ed25519\nPWD=/home/ada\npassword: null\n",
    "PWD=/tmp/tmp.z7P4Mq9x/project\nPRIVATE_KEY=/run/user/1000/a1b2c3d4/key\n",
    "{\"nextPageToken\": \"Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1\", \"key\": \"Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1\", \"max_tokens\": \"4096\"}",
    "CACHE_KEY=Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1\nNEXT_PUBLIC_KEY=Zq8Lw3Xk9Rb2Tn7Vc4Hy6Md1\n",
    "Reset the password before Friday. The password: choose one that is long. Send a Bearer token with it.",
    "docker run -u node:staff shop\nports: [\"5432:5432\"]\nfe80:543:0:0:1\nhttps://shop.test:8443/@ada\n",
    "authorization = base64.decodebytes(header2[1])\nfor token in tokens:\n    digest = Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\n",
    "secrets:\n  - db_password\n  - name: default-token-x7k2p9q4\npublic_keys: [Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1]\n",
    "<input type=\"password\" name=\"password\" value=\"\"> <password>${env.PASSWORD}</password>",
    "url = \"?token=\" + token + \"&page=12345678\"\nprint(\"Password: \" + hint + \" 1234\")",
    "a={};p.readToken=function(){this.inTemplate=!0;return b};",
    "name,has_password,password_changed,tokens\nada,true,2026-01-04,184220\n",
    "connect(user, password, host)\nconnect(other, another, third)\nuser,password,host = parts\nfirst,second,third = more\n",
    "| Method | Password | Token |\n|---|---|---|\n| Basic | Supported | Optional |\n",
    "INSERT INTO users (name, password) VALUES ('lovelace1815', $2);",
    "find /var/lib/mysql -print\nmkdir mysql -pv\ndocker run --name mysql -p3306:3306 mysql\nmysql -p shopping\nssh -p 2222 db\n",
    "<Jwt><Issuer>shop</Issuer></Jwt><Contents><Key>Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1</Key></Contents>",
    "https://shop.test/?key=123e4567-e89b-42d3-a456-426614174000 /?key=Aa8Lw3Xk9Rb2Tn7Vc4Hy.png /?key=shipping_address_2",
    "echo \"$NAME:$PASSWORD\" | chpasswd\nsqlplus / as sysdba\nsqlplus user/password@shop\nuser ada on nopass +@all\npw: &Passwd,\n",
    "key: node.kubernetes.io/not-ready\nkey: 123e4567-e89b-42d3-a456-426614174000\ncache_key = Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\n",
    "{\"issue\": {\"key\": \"Aa8Lw3Xk9Rb2Tn7Vc4Hy6Md1\"}, \"jwt\": {\"key\": \"${JWT_SIGNING_KEY}\"}}",
];

#[test]
fn each_form_loses_its_secret_and_nothing_else() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let (mut client, mut serial, mut missed) = (lab.client(), 100, Vec::new());
    let passwords = PASSWORD_FORMS.iter().flat_map(|form| ["tr0ub4dor_#", "Winter#!x"].map(|secret| (form, secret)));
    let awkward = PASSWORD_FORMS[..6]
        .iter()
        .flat_map(|form| ["Xk(9Rb2#", "/9Rb2Tn7V#", "grüne4Äpfel#"].map(|secret| (form, secret)));
    for (form, secret) in passwords.chain(awkward).chain(TOKEN_FORMS.iter().map(|form| (form, "Zq8Lw3Xk9Rb2Tn7Vc4Hy#")))
    {
        // A secret that has been seen once is found again by its value.
        serial += 1;
        let read = content(&mut client, "look", giving(&form.replace('%', &secret.replace('#', &serial.to_string()))));
        let (before, after) = form.split_once('%').unwrap();
        let swapped = read.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        if !swapped.is_some_and(|text| text.len() == 32 && text.starts_with("TOOLWEIR_SECRET_")) {
            missed.push(read);
        }
    }
    assert_eq!(missed, [""; 0]);
}

#[test]
fn code_templates_and_prose_pass_untouched() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    for text in LOOKALIKES {
        assert_eq!(passes(&mut client, "look", giving(text)), *text);
    }
}

#[test]
fn a_docker_login_and_a_passphrase_are_withheld() {
    let lab = Lab::new();
    one_server(&lab, LEGACY);
    let mut client = lab.client();
    for (text, secret) in [
        ("{\"auths\": {\"shop.test\": {\"auth\": \"YWRhOndpbnRlcg==\"}}}", "YWRhOndp"),
        ("Cookie: sid=Zq8Lw3Xk9Rb2Tn7Vc4Hy; theme=dark\n", "Zq8Lw3"),
        (&format!("https://discord.com/api/webhooks/123456789012345678/{}", "Pf5Js0GaUe8Oi3Wr6".repeat(4)), "Pf5Js0"),
        ("_auth=Ym9iOmF1dHVtbg==\n", "Ym9iOmF1"),
        ("Authorization: Basic ZXZlOnN1bW1lcjEy\n", "ZXZlOnN1"),
        ("DB_PASSWORD=\"correct horse battery\"\n", "horse"),
        ("{\"JwtSettings\": {\"Key\": \"the signing phrase of our shop\"}}", "signing phrase"),
        ("passphrase: purple monkey dish washer\n", "monkey"),
    ] {
        assert_lacks!(passes(&mut client, "look", giving(text)), secret);
    }
}

#[test]
fn a_weak_password_is_withheld_only_where_it_is_a_password() {
    let mut lab = Lab::new();
    lab.env.push(("PGPASSWORD".into(), "postgres".into()));
    lab.mock("db", json!({}), "secrets.PGPASSWORD.from = 'env:PGPASSWORD'");
    one_server(&lab, LEGACY);
    let mut client = lab.connect(&["m"], LEGACY, json!({}));
    let read = content(&mut client, "look", giving("postgres://shop_v2:shop_v2@db/shop_v2\nPGPASSWORD=postgres\n"));
    assert_has!(read, "postgres://shop_v2:TOOLWEIR_SECRET_", "@db/shop_v2\nPGPASSWORD=TOOLWEIR_SECRET_");
    let code = "import shop_v2\nimage: postgres:17 in ~/shop_v2";
    assert_eq!(passes(&mut client, "look", giving(code)), code);
}
